"""`jegal evaluate --out report.html`: one page that needs no other file."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader

from jegal.evaluation.benchmarks.evidence import Case
from jegal.evaluation.scores import Scores
from jegal.transcripts.word import word_spans


def scores_page(results: Sequence[Scores]) -> str:
    """The models must have been scored on the same clips."""
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    return templates.get_template("page.html").render(results=results, heatmap=_heatmap)


def _heatmap(case: Case) -> str:
    from jegal.spotting.heatmap import draw_heatmap  # Matplotlib is slow to import

    assert case.probabilities is not None
    row = case.row
    labels = [word.text + " *" * (index == row.target) for index, word in enumerate(row.words)]
    title = "Boxes: when each word is spoken. *: the gestured word"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "heatmap.png")
        draw_heatmap(path, case.probabilities, labels, word_spans(row.words), title)
        return base64.b64encode(path.read_bytes()).decode()
