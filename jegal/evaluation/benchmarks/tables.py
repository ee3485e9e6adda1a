"""Benchmark scores for the terminal, for JSON and for a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.table import Table as Grid

from jegal.evaluation.benchmarks.results import ListResult, ModelResult
from jegal.evaluation.benchmarks.scores import CONTROLS, Score, Table
from jegal.tables import as_text


def document(results: Sequence[ModelResult]) -> dict[str, Any]:
    """The first model's. With several, `models` holds each one's."""
    documents = [result.document() for result in results]
    return documents[0] | ({"models": documents} if len(documents) > 1 else {})


def standing_of(result: ListResult) -> str:
    """What was scored, and whether it may be set against the paper."""
    found, listed = result.coverage.values()
    facts = [f"{result.benchmark.file}: {found} of {listed} rows found."]
    if not result.released:
        facts.append("It is not the released list, so no published figure applies.")
    elif result.missing:
        facts.append("With clips missing, these scores cannot be set against published ones.")
    elif result.published:
        facts.append("Published: the revised JEGAL paper (ICCV 2025), not measured here.")
    return " ".join([*facts, *([] if result.tables else ["That is too few to score."])])


def by_task(table: Table) -> dict[str, list[Score]]:
    tasks: dict[str, list[Score]] = {}
    for score in table.scores:
        tasks.setdefault(score.task, []).append(score)
    return tasks


def printed(results: Sequence[ModelResult]) -> Iterator[str | Grid]:
    for result in results:
        origin = " (trained on SYNTHETIC data)" if result.trained_on_synthetic else ""
        yield f"model: {result.model}{origin}"
        for listed in result.lists:
            yield f"\n{listed.benchmark.kind}, {standing_of(listed)}\n"
            yield from (_grid(table, listed.published) for table in listed.tables)


def _grid(table: Table, published: dict[str, dict[str, float]]) -> Grid:
    grid = Grid(title=table.title, caption=table.note, box=box.SIMPLE, padding=0, min_width=72)
    grid.add_column("Percent")
    grid.add_column("Input", no_wrap=True)
    compared = any(score.task in published for score in table.scores)
    for title in ("Score", "95%", *CONTROLS, "Rows", *(["Published"] if compared else [])):
        grid.add_column(title.capitalize(), justify="right", no_wrap=True)
    for task, scores in by_task(table).items():
        titles, modalities = scores[0].title, [score.modality for score in scores]
        columns = [
            modalities,
            [f"{score.value:.1f}" for score in scores],
            ["{:.1f}-{:.1f}".format(*score.interval) for score in scores],
            *([f"{score.controls[control]:.1f}" for score in scores] for control in CONTROLS),
            [f"{score.found}/{score.listed}" for score in scores],
            *([[f"{published[task][m]:.1f}" for m in modalities]] if task in published else []),
        ]
        grid.add_row(titles, *map("\n".join, columns))
    return grid


def spreadsheet(results: Sequence[ModelResult]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    figures = ["value", "low", "high", *CONTROLS, "found", "listed", "published"]
    writer.writerow(["model", "benchmark", "metric", *figures])
    for result in results:
        writer.writerows(
            [
                *(
                    as_text(result.model),
                    listed.benchmark.kind,
                    score.name,
                    score.value,
                    *score.interval,
                ),
                *(*score.controls.values(), score.found, score.listed),
                listed.published.get(score.task, {}).get(score.modality),
            ]
            for listed in result.lists
            for score in listed.scores
        )
    return text.getvalue()
