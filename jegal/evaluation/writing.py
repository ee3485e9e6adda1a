"""Scores as tables for the terminal, as JSON, CSV and HTML, and as MLflow's tags.

Each form takes the scores of one or more models on the same data.
"""

import base64
import csv
import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from rich import box
from rich.console import Console
from rich.table import Table

from jegal.backups import write_output
from jegal.errors import JegalError
from jegal.evaluation.benchmarks.evidence import Case
from jegal.evaluation.scores import Score, Scores, ScoreSection, ScoreTable, figures
from jegal.storage import Location
from jegal.tables import as_text
from jegal.transcripts.word import word_spans

_CORPUS_COLUMNS = ("metric", "percent", "data", "low", "high", "group", "measure")
_BENCHMARK_COLUMNS = (
    *("model", "benchmark", "metric", "value", "low", "high", "swapped", "chance", "blind"),
    *("found", "listed", "published", "measure"),
)


def printed(results: Sequence[Scores]) -> Iterator[str | Table]:
    for scores in results:
        origin = " (trained on SYNTHETIC data)" if scores.trained_on_synthetic else ""
        yield f"model: {scores.model}{origin}"
        for section in scores.sections:
            yield f"\n{section.name}. {section.summary}\n"
            yield from (_terminal_table(t, section) for t in section.tables if t.printed)


def plain_text(results: Sequence[Scores]) -> str:
    text = io.StringIO()
    console = Console(
        file=text, width=100, force_jupyter=False, color_system=None, markup=False, emoji=False
    )
    for part in printed(results):
        console.print(part)
    return text.getvalue()


def _terminal_table(table: ScoreTable, section: ScoreSection) -> Table:
    rows = table.rows()
    cells = [[_cells(score, table, section) for score in row] for row in rows]
    titles = [title for title in cells[0][0] if any(c[title] for row in cells for c in row)]
    shown = Table(title=table.title, caption=table.note, box=box.SIMPLE, padding=0, min_width=72)
    shown.add_column("Percent")
    for title in titles:
        if title == "Group":  # cut short, two values could look alike
            shown.add_column(title, overflow="fold")
        else:
            shown.add_column(title, justify="left" if title == "Input" else "right", no_wrap=True)
    for index, (row, lines) in enumerate(zip(rows, cells, strict=True)):
        task = "" if index and rows[index - 1][0].task == row[0].task else row[0].title
        shown.add_row(task, *("\n".join(line[t] for line in lines) for t in titles))
    return shown


def _cells(score: Score, table: ScoreTable, section: ScoreSection) -> dict[str, str]:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.1f}"

    return {
        "Group": score.group or "",
        "Input": score.modality if len(table.modalities) > 1 else "",
        "Score": number(score.value),
        "95%": "-".join(map(number, score.interval or ())),
        **{name.capitalize(): number(score.controls.get(name)) for name in table.controls},
        "Rows": f"{score.found}/{score.listed}" if score.listed else "",
        "Published": number(_published(score, section)),
    }


def _published(score: Score, section: ScoreSection) -> float | None:
    return section.published.get(score.task, {}).get(score.modality)


def document(results: Sequence[Scores]) -> dict[str, Any]:
    """The first model's. With several, `models` holds each one's."""
    documents = [_document(scores) for scores in results]
    return documents[0] | ({"models": documents} if len(documents) > 1 else {})


def _document(scores: Scores) -> dict[str, Any]:
    shared = ("model", "trained_on_synthetic", "coverage", "metrics", "intervals", "measures")
    if scores.split:
        own = ("split", "split_by", "synthetic", "clips", "too_short", "matched_seconds")
        return {key: getattr(scores, key) for key in (*shared, *own, "spotting_targets", "by")}
    return {key: getattr(scores, key) for key in (*shared, "median_ranks")} | {
        "rows": {score.name: {"found": score.found, "listed": score.listed} for score in scores},
        "benchmarks": {
            section.name: {
                key: getattr(section, key) for key in ("file", "released", "coverage", "published")
            }
            for section in scores.sections
        },
        "missing": [{"clip": clip, "reason": reason} for clip, reason in scores.missing.items()],
    }


def spreadsheet(results: Sequence[Scores]) -> str:
    """For a corpus, a control is a row of its own. For a benchmark, it is a column."""
    text, on_corpus = io.StringIO(), bool(results[0].split)
    columns = _CORPUS_COLUMNS if on_corpus else _BENCHMARK_COLUMNS
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    for scores in results:
        for section in scores.sections:
            for score in section.scores:
                labels = {
                    "model": as_text(scores.model),
                    "benchmark": section.name,
                    "data": "synthetic" if scores.synthetic else "real",
                    "group": as_text(score.group or ""),
                    "found": score.found,
                    "listed": score.listed,
                    "published": _published(score, section),
                    "measure": score.measure,
                    **score.controls,
                }
                rows = [(score.name, score.value, score.interval)]
                for name, value in score.controls.items() if on_corpus else ():
                    rows.append((f"{score.name}_{name}", value, score.control_intervals.get(name)))
                for name, value, interval in rows:
                    low, high = interval or (None, None)
                    figure = {"value": value, "percent": value, "low": low, "high": high}
                    writer.writerow({"metric": name, **figure, **labels})
    return text.getvalue()


def scores_page(results: Sequence[Scores]) -> str:
    """One page that needs no other file."""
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


def main_figures(section: ScoreSection) -> tuple[list[str], dict[str, float]]:
    """The names of the main scores, and their values, controls and intervals by name."""
    main = [s for s in section.scores if s.name in section.tagged and s.group is None]
    values = figures(main)
    for score in main:
        if score.interval:
            values[f"{score.name}_low"], values[f"{score.name}_high"] = score.interval
    return [score.name for score in main], values


def mlflow_tags(scores: Scores) -> dict[str, str]:
    tags = {}
    for section in scores.sections:
        tags[f"{section.key}_coverage"] = "{found}/{listed}".format(**section.coverage)
        for score in section.scores:
            if score.name in section.tagged and score.group is None:
                tags[f"{section.key}_{score.name}"] = f"{score.value:.1f}"
                if score.measure:
                    tags[f"{section.key}_speaker_measure"] = score.measure
    return tags


_FORMS = {
    ".json": lambda results: json.dumps(document(results), indent=2),
    ".csv": spreadsheet,
    ".html": scores_page,
}
SUFFIXES = tuple(_FORMS)


def write_scores(out: str | Path, results: Sequence[Scores]) -> None:
    if (suffix := Path(out).suffix.lower()) not in _FORMS:
        raise JegalError(f"scores are saved as {', '.join(SUFFIXES)}, and not as {str(out)!r}")
    write_output(Location.of(out), _FORMS[suffix](results).encode())
