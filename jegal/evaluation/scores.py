"""Scores beside their controls, as a table or a file."""

import csv
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Column, Table

from jegal.tables import as_text

SCORE_SUFFIXES = (".json", ".csv")
_SPEAKER_ROWS = {f"speaker_{count}": f"Speaker of {count}" for count in (2, 4, 6)}
_SYNC_ROWS = {
    **{f"sync_{frames}": f"Sync, F = {frames}" for frames in (25, 50, 75, 100)},
    **{f"voice_{count}": f"Voice of {count}" for count in (2, 4, 6)},
}
_BY_GROUP = ("spotting", "speaker_2", "sync_25", "sync_100", "voice_2")
_ROWS = {
    "retrieval_r10": "Retrieval, R@10",
    "retrieval_r10_matched": "Retrieval, R@10, one duration",
    "spotting": "Spotting",
    **_SPEAKER_ROWS,
}
_COLUMNS = {"": "Both", "_text": "Text", "_audio": "Audio"}


@dataclass(frozen=True, kw_only=True)
class Scores:
    model: str
    split: str
    split_by: str
    synthetic: bool
    coverage: dict[str, int]  # of the corpus's sources
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    clips: dict[str, int] = field(default_factory=dict)  # in each gallery, or each sync score
    too_short: dict[str, int] = field(default_factory=dict)  # tracks that a sync score leaves out
    matched_seconds: float | None = None
    spotting_targets: str | None = None
    by: dict[str, dict[str, Any]] = field(default_factory=dict)  # `metrics` and `intervals`


def score_table(scores: Scores) -> Group:
    data = "SYNTHETIC data, " if scores.synthetic else ""
    title = f"Scores on {data}split: {scores.split} (by {scores.split_by})"
    return Group(
        *([_task_table(scores, title)] if scores.spotting_targets else []),
        *([_sync_table(scores, title)] if scores.too_short else []),
        *([_group_table(scores)] if scores.by else []),
    )


def _sync_table(scores: Scores, title: str) -> Table:
    metrics, left_out = scores.metrics, ", ".join(map(str, scores.too_short.values()))
    trials = ", ".join(str(scores.clips.get(name, 0)) for name in scores.too_short)
    table = Table(
        *("Percent", "Score (95%)", "Reversed", "Other sound", "Chance"),
        title=title,
        caption=f"From the shortest F to the longest: {trials} trials. Tracks without sound, or "
        f"too short for all shifts: {left_out}.",
        box=box.SIMPLE,
    )
    rows = _SYNC_ROWS if scores.spotting_targets else _SYNC_ROWS | _SPEAKER_ROWS
    for task in (task for task in rows if task in metrics):
        cells = (task + end for end in ("", "_reversed", "_swapped", "_chance"))
        intervals = {task: scores.intervals[task]} if task in scores.intervals else {}
        table.add_row(rows[task], *(_cell(name, metrics, intervals) for name in cells))
    return table


def _group_table(scores: Scores) -> Table:
    # Clips with no word times have no gallery of one duration.
    retrieval = "retrieval_r10" + ("_matched" if "retrieval_r10_matched" in scores.metrics else "")
    # Its chance differs between groups, and is 100 in a small one.
    names = [n for n in (retrieval, f"{retrieval}_chance", *_BY_GROUP) if n in scores.metrics]
    titles = _ROWS | _SYNC_ROWS | {f"{retrieval}_chance": "Its chance"}
    # Cut short, two values could look alike.
    table = Table(Column("Percent", overflow="fold"), *(titles[n] for n in names), box=box.SIMPLE)
    for value, group in scores.by.items():
        table.add_row(value, *(_cell(n, group["metrics"], group["intervals"]) for n in names))
    return table


def _cell(name: str, metrics: dict[str, float], intervals: dict[str, tuple[float, float]]) -> str:
    if name not in metrics:
        return ""
    interval = " ({:.0f} to {:.0f})".format(*intervals[name]) if name in intervals else ""
    return f"{metrics[name]:.1f}{interval}"


def _task_table(scores: Scores, title: str) -> Table:
    metrics = scores.metrics
    rows = {task: title for task, title in _ROWS.items() if task in metrics}
    columns = {end: title for end, title in _COLUMNS.items() if f"retrieval_r10{end}" in metrics}
    caption = f"In brackets: the same model on swapped video. {scores.clips['natural']} clips"
    if scores.matched_seconds:
        caption += (
            f", and {scores.clips['matched']} of {scores.matched_seconds:g} s for all but the "
            f"first row. Spotting is of {scores.spotting_targets}"
        )
    table = Table(
        "Percent",
        *(columns.values() if len(columns) > 1 else ["Score"]),
        "Chance",
        title=title,
        caption=f"{caption}.",
        box=box.SIMPLE,
    )
    for task, row in rows.items():
        cells = [
            f"{metrics[task + end]:.1f} ({metrics[f'{task}{end}_swapped']:.1f})" for end in columns
        ]
        table.add_row(row, *cells, f"{metrics[f'{task}_chance']:.1f}")
    return table


def write_scores(path: Path, suffix: str, scores: Scores) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".json":
            json.dump(asdict(scores), file, indent=2)
        else:
            data = "synthetic" if scores.synthetic else "real"
            whole = {"metrics": scores.metrics, "intervals": scores.intervals}
            rows = [
                (name, value, data, *part["intervals"].get(name, ("", "")), as_text(group))
                for group, part in [("", whole), *scores.by.items()]
                for name, value in part["metrics"].items()
            ]
            header = ("metric", "percent", "data", "low", "high", "group")
            csv.writer(file).writerows([header, *rows])
