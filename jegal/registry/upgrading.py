"""Showing the versions that release 0.2 registered as newer ones are shown.

It logged every score as a metric, such as `test/spotting`, and MLflow draws a chart for each.
"""

import csv
import logging
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from jegal.errors import JegalError, StorageError
from jegal.registry.client import (
    EXPERIMENT,
    EXPERIMENT_KIND,
    VERSIONS_TAG,
    Registry,
    Version,
    all_pages,
)
from jegal.registry.score_tables import description_of, show_scores, table_keys
from jegal.registry.store import SECONDS_TO_WAIT_FOR_A_WRITER, one_line_errors

log = logging.getLogger(__name__)


def upgrade(registry: Registry, database: Path) -> None:
    """Each version is linked last, so an interrupted upgrade is finished by the next one."""
    failed = []
    for experiment, version in unlinked_versions(registry):
        try:
            with one_line_errors():
                registry.client.set_experiment_tag(experiment, *EXPERIMENT_KIND)
            _move_scores_to_tables(registry, database, version)
            registry.link_model(version)
        except (JegalError, StorageError, OSError) as error:  # a read-only workspace, say
            failed.append(f"{version.uri}: {error}")
    if failed:
        log.warning("%d version(s) are shown as they were logged. %s", len(failed), failed[0])


def unlinked_versions(registry: Registry) -> list[tuple[str, Version]]:
    """The versions of jegal's own runs that `link_model` has not seen, with their experiment."""
    client = registry.client
    with one_line_errors():
        if not (experiment := client.get_experiment_by_name(EXPERIMENT)):
            return []
        models = all_pages(client.search_logged_models, experiment_ids=[experiment.experiment_id])
        return [
            (experiment.experiment_id, Version(version.name, str(version.version), version.run_id))
            for model in models
            if VERSIONS_TAG not in model.tags and model.source_run_id
            for version in client.search_model_versions(f"run_id='{model.source_run_id}'")
            if version.source == model.model_uri
        ]


def _move_scores_to_tables(registry: Registry, database: Path, version: Version) -> None:
    assert version.run_id
    tags, sections = registry.version_tags(version), defaultdict[str, dict[str, float]](dict)
    for metric, value in registry.metrics(version.run_id).items():
        key, _, name = metric.partition("/")
        if name:
            sections[key][name] = value
    for key, figures in sections.items():
        if not (main := [name for name in figures if f"{key}_{name}" in tags]):
            continue  # a user's own metrics
        table = _log_table(registry, version.run_id, f"{key}.earlier.csv", figures)
        if key not in table_keys(description_of(registry, version)):  # or it was scored again
            synthetic = tags.get("synthetic") == "True" and key in ("train", "validation", "test")
            show_scores(registry, version, key, main, figures, synthetic, table)
        _hide(database, version.run_id, [f"{key}/{name}" for name in figures])
        log.info("The metrics %s/* of %s are now in its run's %s.", key, version.uri, table)


def _log_table(registry: Registry, run_id: str, name: str, figures: dict[str, float]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, name)).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("metric", "value"), *figures.items()])
        registry.log_files(run_id, [path])
    return name


def _hide(database: Path, run_id: str, metrics: list[str]) -> None:
    """MLflow has no call for this. The values stay, and `get_metric_history` still gives them."""
    with (
        one_line_errors(),
        closing(sqlite3.connect(database, SECONDS_TO_WAIT_FOR_A_WRITER)) as connection,
        connection,
    ):
        connection.executemany(
            "DELETE FROM latest_metrics WHERE run_uuid = ? AND key = ?",
            [(run_id, metric) for metric in metrics],
        )
