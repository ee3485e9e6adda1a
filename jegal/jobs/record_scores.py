"""Putting a registered version's scores in MLflow."""

import logging
import tempfile
from pathlib import Path

from jegal.errors import JegalError
from jegal.evaluation.scores import Scores
from jegal.evaluation.writing import main_figures, mlflow_tags, scores_page, spreadsheet
from jegal.registry.client import Registry
from jegal.registry.loading import StoredModel
from jegal.registry.score_tables import show_scores
from jegal.storage import Location

log = logging.getLogger(__name__)


def record_scores(scores: Scores, model: StoredModel, workspace: Location) -> None:
    """The main scores go to the version. All of them go to its run, as a page and a CSV file."""
    version = model.version
    if version is None or version.run_id is None:
        return
    name = "+".join(section.key for section in scores.sections)
    with tempfile.TemporaryDirectory() as folder:
        page, table = Path(folder, f"{name}.html"), Path(folder, f"{name}.csv")
        page.write_text(scores_page([scores]), encoding="utf-8")
        table.write_bytes(spreadsheet([scores]).encode())
        try:
            registry = Registry(workspace)
            registry.log_files(version.run_id, [page, table])
            for section in scores.sections:
                names, figures = main_figures(section)
                if names:
                    key, synthetic = section.key, scores.synthetic
                    show_scores(registry, version, key, names, figures, synthetic, page.name)
            registry.tag(version, mlflow_tags(scores))  # last, as `evaluate-new` goes by them
        except JegalError as error:  # a read-only login, say
            log.warning("The scores were not recorded. %s", error)
