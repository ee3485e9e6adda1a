"""A sweep's trials as a table, and each setting's effect as a plot."""

import csv
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Column, Table

from jegal.settings.space import Axis
from jegal.training.history import SCORE

Rows = list[dict[str, Any]]
TASKS = {
    "validation_retrieval_r10_matched": "R@10",
    "validation_spotting": "Spotting",
    "validation_speaker_2": "Speaker",
}
_MARKERS = {"finished": "o", "stopped early": "x"}


def short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def trial_table(rows: Rows) -> Table:
    keys = list(rows[0]["settings"])
    names = (key.split(".", 1)[1] for key in keys)
    titles = ("Score", *TASKS.values(), "Epochs", *names, "")
    # Wrap long values, since a narrow terminal or a job's log would truncate them.
    columns = (Column(title, overflow="fold") for title in titles)
    table = Table(*columns, box=box.SIMPLE, padding=0)
    for row in rows:
        values = (short(row["settings"][key]) for key in keys)
        score = "" if row["status"] == "failed" else f"{row[SCORE]:.1f}"
        tasks = ("" if row[task] is None else f"{row[task]:.1f}" for task in TASKS)
        table.add_row(score, *tasks, str(row["epoch"]), *values, row["failure"] or row["status"])
    return table


def write_report(folder: Path, rows: Rows, space: dict[str, Axis], synthetic: bool) -> list[Path]:
    from matplotlib.figure import Figure  # slow to import

    table, plot = folder / "trials.csv", folder / "effects.png"
    columns = ["run", "status", "epoch", SCORE]
    with table.open("w", encoding="utf-8", newline="") as file:
        columns += [*space, *TASKS]
        csv.writer(file).writerows(
            [columns, *(map((r | r["settings"]).get, columns) for r in rows)]
        )

    figure = Figure(figsize=(1 + 3.2 * len(space), 3.4), layout="constrained")
    panels = figure.subplots(1, len(space), sharey=True, squeeze=False)[0]
    for panel, (key, axis) in zip(panels, space.items(), strict=True):
        for status, marker in _MARKERS.items():
            chosen = [row for row in rows if row["status"] == status]
            values = [row["settings"][key] for row in chosen]
            places = [axis.values.index(v) for v in values] if axis.kind == "choice" else values
            panel.scatter(places, [row[SCORE] for row in chosen], marker=marker, label=status)
        panel.set(xlabel=key, xscale="log" if axis.kind == "log" else "linear")
        if axis.kind == "choice":
            panel.set_xticks(range(len(axis.values)), map(short, axis.values), parse_math=False)
    panels[0].set_ylabel(f"validation score{' (synthetic data)' if synthetic else ''}")
    panels[0].legend()
    figure.savefig(plot, dpi=110)
    return [table, plot]
