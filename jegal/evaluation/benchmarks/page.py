"""`jegal evaluate --benchmark ... --out report.html`: one page that needs no other file."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader

from jegal.evaluation.benchmarks.published import BASELINE
from jegal.evaluation.benchmarks.results import ModelResult
from jegal.evaluation.benchmarks.scores import Case
from jegal.evaluation.benchmarks.tables import by_task, standing_of
from jegal.spotting.heatmap import draw_heatmap
from jegal.transcripts.word import word_spans


def benchmark_page(results: Sequence[ModelResult]) -> str:
    """The models must have been scored on the same clips."""
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    return templates.get_template("page.html").render(
        results=results,
        baseline=BASELINE,
        by_task=by_task,
        best_so_far=standing_of,
        heatmap=_heatmap,
    )


def _heatmap(case: Case) -> str:
    assert case.shares is not None
    row = case.row
    labels = [word.text + " *" * (index == row.target) for index, word in enumerate(row.words)]
    title = "Boxes: when each word is spoken. *: the gestured word"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "heatmap.png")
        draw_heatmap(path, case.shares, labels, word_spans(row.words), title)
        return base64.b64encode(path.read_bytes()).decode()
