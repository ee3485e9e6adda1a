"""Putting a registered version's scores in MLflow."""

import logging
import tempfile
from pathlib import Path

from jegal.errors import JegalError
from jegal.evaluation.page import scores_page
from jegal.evaluation.scores import Scores
from jegal.evaluation.writing import mlflow_metrics, mlflow_tags
from jegal.registry.client import Registry
from jegal.registry.loading import StoredModel
from jegal.storage import Location

log = logging.getLogger(__name__)


def record_scores(scores: Scores, model: StoredModel, workspace: Location) -> None:
    """The scores and their page go to the version's run, and the main scores to its tags."""
    if model.version is None or model.version.run_id is None:
        return
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "+".join(section.key for section in scores.sections) + ".html")
        page.write_text(scores_page([scores]), encoding="utf-8")
        try:
            registry = Registry(workspace)
            registry.log_metrics(model.version.run_id, mlflow_metrics(scores))
            registry.tag(model.version, mlflow_tags(scores))
            registry.log_files(model.version.run_id, [page])
        except JegalError as error:  # a read-only login, say
            log.warning("The scores were not recorded. %s", error)
