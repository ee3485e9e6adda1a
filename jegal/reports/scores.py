"""Scores beside their controls, as a table or a file."""

import csv
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from rich import box
from rich.table import Table

SCORE_SUFFIXES = (".json", ".csv")
_ROWS = {
    "retrieval_r10": "Retrieval, R@10",
    "retrieval_r10_matched": "Retrieval, R@10, one duration",
    "spotting": "Spotting",
    "speaker_2": "Speaker of 2",
    "speaker_4": "Speaker of 4",
    "speaker_6": "Speaker of 6",
}
_COLUMNS = {"": "Both", "_text": "Text", "_audio": "Audio"}


@dataclass(frozen=True, kw_only=True)
class Scores:
    model: str
    split: str
    split_by: str
    synthetic: bool
    metrics: dict[str, float]
    clips: dict[str, int]  # in each gallery
    matched_seconds: float | None
    spotting_targets: str
    coverage: dict[str, int]  # of the corpus's sources


def score_table(scores: Scores) -> Table:
    metrics = scores.metrics
    rows = {task: title for task, title in _ROWS.items() if task in metrics}
    columns = {end: title for end, title in _COLUMNS.items() if f"retrieval_r10{end}" in metrics}
    caption = f"In brackets: the same model on swapped video. {scores.clips['natural']} clips"
    if scores.matched_seconds:
        caption += (
            f", and {scores.clips['matched']} of {scores.matched_seconds:g} s for all but the "
            f"first row. Spotting is of {scores.spotting_targets}"
        )
    data = "SYNTHETIC data, " if scores.synthetic else ""
    table = Table(
        "Percent",
        *(columns.values() if len(columns) > 1 else ["Score"]),
        "Chance",
        title=f"Scores on {data}split: {scores.split} (by {scores.split_by})",
        caption=f"{caption}.",
        box=box.SIMPLE,
    )
    for task, title in rows.items():
        cells = [
            f"{metrics[task + end]:.1f} ({metrics[f'{task}{end}_swapped']:.1f})" for end in columns
        ]
        table.add_row(title, *cells, f"{metrics[f'{task}_chance']:.1f}")
    return table


def write_scores(path: Path, suffix: str, scores: Scores) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".json":
            json.dump(asdict(scores), file, indent=2)
        else:
            data = "synthetic" if scores.synthetic else "real"
            rows = [(name, value, data) for name, value in scores.metrics.items()]
            csv.writer(file).writerows([("metric", "percent", "data"), *rows])
