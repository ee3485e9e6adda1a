"""Showing a version's main scores beside their controls, in MLflow's charts and its description."""

import re
import time
from collections.abc import Mapping
from urllib.parse import quote

from jegal.evaluation.scores import CONTROLS
from jegal.registry.client import VALIDATION, Registry, Version
from jegal.registry.store import one_line_errors

_LONGEST_DESCRIPTION = 5000  # the width of MLflow's column
_TABLE = re.compile(r"\n\n\*\*Scores on `(?P<key>[^`\n]+)`.*\n\n```\n[^`]*```")


def show_scores(
    registry: Registry,
    version: Version,
    key: str,
    names: list[str],
    figures: Mapping[str, float],
    synthetic: bool,
    file: str,
) -> None:
    """Show the scores `names` on the data `key`. `file` is the run's file that has all scores."""
    from mlflow.entities import Metric

    client, run_id = registry.client, version.run_id
    with one_line_errors():
        if key != VALIDATION:  # the run's curves have these names
            shown = {*names, *(f"{name}_{control}" for name in names for control in CONTROLS)}
            now, model_id = int(time.time() * 1000), registry.model_id(version)
            points = [
                Metric(f"{key}_{name}", value, now, 0, model_id=model_id)
                for name, value in figures.items()
                if name in shown
            ]
            client.log_batch(run_id, points)
        experiment = client.get_run(run_id).info.experiment_id
        link = f"#/experiments/{experiment}/runs/{run_id}/artifacts/{quote(file)}"
        table = score_table(key, names, figures, synthetic, link)
        text = with_table(description_of(registry, version), table)
        client.update_model_version(version.name, version.number, text)


def description_of(registry: Registry, version: Version) -> str:
    with one_line_errors():
        return registry.client.get_model_version(version.name, version.number).description or ""


def score_table(
    key: str, names: list[str], figures: Mapping[str, float], synthetic: bool, link: str
) -> str:
    """`figures` has `spotting`, `spotting_chance`, `spotting_low` and so on, for each name."""

    def cell(name: str) -> str:
        return f"{figures[name]:.1f}" if name in figures else ""

    def interval(name: str) -> str:
        return " to ".join(filter(None, [cell(f"{name}_low"), cell(f"{name}_high")]))

    columns = {
        "Percent": [f"{key}_{name}" for name in names],
        "Score": [cell(name) for name in names],
        "95%": [interval(name) for name in names],
        **{c.capitalize(): [cell(f"{name}_{c}") for name in names] for c in CONTROLS},
    }
    # MLflow leaves no space between the cells of a Markdown table, so this one is plain text.
    padded: list[list[str]] = []
    for title, cells in columns.items():
        if any(cells):
            width = max(map(len, [title, *cells]))
            padded.append([f"{text:{'>' if padded else '<'}{width}}" for text in [title, *cells]])
    rows = ["   ".join(row).rstrip() for row in zip(*padded, strict=True)]
    heading = f"**Scores on `{key}`**{' (synthetic data)' * synthetic}. [All scores]({link})"
    return "\n".join([heading, "", "```", *rows, "```"])


def table_keys(description: str) -> set[str]:
    return {match["key"] for match in _TABLE.finditer(description)}


def with_table(description: str, table: str) -> str:
    """It replaces an earlier table of the same data. The oldest tables go if room is short."""
    table = f"\n\n{table}"
    keys = table_keys(table)
    text = _TABLE.sub(lambda match: "" if match["key"] in keys else match[0], description) + table
    while len(text) > _LONGEST_DESCRIPTION and _TABLE.search(text):
        text = _TABLE.sub("", text, count=1)
    return text
