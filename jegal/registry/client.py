"""MLflow: runs, curves and the model registry."""

import json
import re
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any, NamedTuple

from jegal.errors import JegalError
from jegal.outages import is_under_way
from jegal.registry.moving import ARTIFACTS, follow_move
from jegal.registry.store import (
    check_reachable,
    one_line_errors,
    using_mlflow,
    without_password,
    workspace_database,
)
from jegal.storage import Location, real_path
from jegal.training.history import KEPT

EXPERIMENT = "jegal"
CHAMPION = "champion"
_SQLITE = "sqlite:///"
VALIDATION = "validation"  # what the names of the curves of scores start with
# MLflow's pages read these tags: to offer runs and not traces, and to name a model's versions.
EXPERIMENT_KIND = ("mlflow.experimentKind", "custom_model_development")
VERSIONS_TAG = "mlflow.modelVersions"
_VERSION_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:/(?P<number>\d+|latest)|@(?P<alias>.+))")


class Version(NamedTuple):
    name: str
    number: str
    run_id: str | None

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


def is_mlflow_uri(model: str | Path) -> bool:
    return str(model).startswith(("models:/", "runs:/"))


def ui_command(workspace: str | Location | None) -> str:
    return shlex.join(["jegal", "ui", *(["--workspace", str(workspace)] if workspace else [])])


def all_pages(search: Callable[..., Any], **options: Any) -> list[Any]:
    """Every result of one of the client's searches."""
    found = list(page := search(**options))
    while page.token:
        found += (page := search(page_token=page.token, **options))
    return found


class Registry:
    """MLflow at `MLFLOW_TRACKING_URI`, or else in an SQLite file in the workspace."""

    @using_mlflow()
    def __init__(self, workspace: Location, create: bool = True) -> None:
        import mlflow

        self._workspace = workspace
        if mlflow.is_tracking_uri_set():
            self.uri: str = mlflow.get_tracking_uri()
            if not is_under_way():
                check_reachable(self.uri)
        elif not workspace.is_local:
            raise JegalError("a workspace on S3 needs an MLflow server: set MLFLOW_TRACKING_URI")
        elif create or (workspace / "mlflow.db").exists():
            self.uri = workspace_database(workspace / "mlflow.db")
        else:
            raise JegalError(
                f"no model is registered in {workspace}: give the --workspace that it was trained "
                "in, or set MLFLOW_TRACKING_URI"
            )
        with one_line_errors():
            if (database := self.database) and database.is_file():
                in_workspace = database.parent.resolve() == real_path(workspace)
                if (updated := follow_move(database, EXPERIMENT, in_workspace)) != database:
                    self.uri = f"{_SQLITE}{updated}"
            self.client = mlflow.MlflowClient(self.uri, self.uri)

    @property
    def viewer(self) -> str:
        """The address of MLflow's pages, or the command that serves them."""
        if self.uri.startswith("http"):
            return without_password(self.uri)
        return ui_command(self._workspace)

    @property
    def database(self) -> Path | None:
        """The SQLite file, if the registry is one."""
        return Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None

    def start_run(self, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> str:
        from mlflow.entities import Param

        with one_line_errors():
            run_id = self.client.create_run(
                self._experiment(), tags=tags, run_name=name
            ).info.run_id
            self.client.log_batch(run_id, params=[Param(k, str(v)) for k, v in params.items()])
        return str(run_id)

    def has_run(self, run_id: str) -> bool:
        from mlflow.exceptions import MlflowException

        with one_line_errors():
            try:
                return bool(self.client.get_run(run_id).info.lifecycle_stage == "active")
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return False

    def set_status(self, run_id: str, status: str) -> None:
        with one_line_errors():
            if status == "RUNNING":
                self.client.update_run(run_id, status)
            else:
                self.client.set_terminated(run_id, status)

    def log_metrics(self, run_id: str, metrics: Mapping[str, float], step: int = 0) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        with one_line_errors():
            self.client.log_batch(run_id, [Metric(k, v, now, step) for k, v in metrics.items()])

    def metrics(self, run_id: str) -> dict[str, float]:
        with one_line_errors():
            return dict(self.client.get_run(run_id).data.metrics)

    def logged_steps(self, run_id: str, metric: str) -> set[int]:
        with one_line_errors():
            return {point.step for point in self.client.get_metric_history(run_id, metric)}

    def log_files(self, run_id: str, files: Sequence[Path]) -> None:
        with one_line_errors():
            for file in files:
                self.client.log_artifact(run_id, str(file))

    def version_of_run(self, name: str, run_id: str) -> Version | None:
        with one_line_errors():
            found = self.client.search_model_versions(f"run_id='{run_id}'")
        return next((Version(name, str(v.version), run_id) for v in found if v.name == name), None)

    def register(
        self, folder: Path, run_id: str, name: str, card: str, tags: Mapping[str, Any]
    ) -> Version:
        """Store a model folder as a new version, which `mlflow.pyfunc` can open too."""
        import mlflow

        with one_line_errors(), self._as_tracking_uri():
            with _ignoring_duplicates():
                self.client.create_registered_model(name)
            with mlflow.start_run(run_id):
                logged = mlflow.pyfunc.log_model(
                    name="model",
                    loader_module="jegal.registry.pyfunc",
                    data_path=str(folder),
                    pip_requirements=[f"jegal=={installed_version('jegal')}"],
                )
            created = self.client.create_model_version(
                name,
                logged.model_uri,
                run_id,
                {key: str(value) for key, value in tags.items()},
                description=card,
                model_id=logged.model_id,
            )
        version = Version(name, str(created.version), run_id)
        self.link_model(version)
        return version

    def link_model(self, version: Version) -> None:
        """Give the experiment's Models tab the version, and its epoch's validation scores."""
        from mlflow.entities import Metric

        with one_line_errors():
            model_id, history = self.model_id(version), self.client.get_metric_history
            assert model_id and version.run_id
            kept = [point.step for point in history(version.run_id, KEPT) if point.value]
            # A point that is logged again with a model's id is linked to it, and not repeated.
            points = [
                Metric(name, point.value, point.timestamp, point.step, model_id=model_id)
                for name in self.metrics(version.run_id)
                if name.startswith(f"{VALIDATION}_")
                for point in history(version.run_id, name)
                if point.step == max(kept, default=None)
            ]
            self.client.log_batch(version.run_id, points)
            named = json.dumps([{"name": version.name, "version": version.number}])
            self.client.set_logged_model_tags(model_id, {VERSIONS_TAG: named})

    def find(self, uri: str) -> Version | None:
        """The version that a `models:/` URI means now; None for other kinds of URI."""
        if not (match := _VERSION_URI.fullmatch(uri)):
            return None
        name = match["name"]
        with one_line_errors(f"{uri} cannot be opened"):
            if match["alias"]:
                found = self.client.get_model_version_by_alias(name, match["alias"])
            elif match["number"] == "latest":
                versions = self.client.get_registered_model(name).latest_versions
                found = max(versions, key=lambda version: int(version.version))
            else:
                found = self.client.get_model_version(name, match["number"])
        return Version(name, str(found.version), found.run_id or None)

    def versions(self) -> dict[Version, dict[str, str]]:
        """Every registered version with its tags, the newest first."""
        with one_line_errors():
            found = all_pages(
                self.client.search_model_versions, order_by=["creation_timestamp DESC"]
            )
        return {Version(v.name, str(v.version), v.run_id or None): v.tags for v in found}

    def version_tags(self, version: Version) -> dict[str, str]:
        with one_line_errors():
            return dict(self.client.get_model_version(version.name, version.number).tags)

    def parameters(self, run_id: str) -> dict[str, str]:
        with one_line_errors():
            return dict(self.client.get_run(run_id).data.params)

    def champion_tags(self, name: str) -> dict[str, str] | None:
        with one_line_errors():
            number = self.client.get_registered_model(name).aliases.get(CHAMPION)
            return dict(self.client.get_model_version(name, number).tags) if number else None

    def set_champion(self, version: Version) -> None:
        with one_line_errors():
            self.client.set_registered_model_alias(version.name, CHAMPION, version.number)

    def tag(self, version: Version, tags: Mapping[str, Any]) -> None:
        with one_line_errors():
            for key, value in tags.items():
                self.client.set_model_version_tag(version.name, version.number, key, str(value))

    def download(self, uri: str, folder: Path) -> Path:
        """Fetch a logged model into `folder`; returns the model folder inside it."""
        import mlflow

        with one_line_errors(f"{uri} cannot be opened"), self._as_tracking_uri():
            root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))
            flavour = mlflow.models.Model.load(str(root)).flavors.get("python_function", {})
        if flavour.get("loader_module") not in ("jegal.registry.pyfunc", "jegal.platform.pyfunc"):
            raise JegalError(f"{uri} is not a jegal model")
        return root / str(flavour["data"])

    def model_id(self, version: Version) -> str | None:
        """Of the logged model that this version is."""
        source = self.client.get_model_version(version.name, version.number).source
        match = re.fullmatch(r"models:/(m-\w+)", source)
        return match[1] if match else None

    def _experiment(self) -> str:
        if found := self.client.get_experiment_by_name(EXPERIMENT):
            return str(found.experiment_id)
        # A server decides where its artifacts go. A bare database would put them in `./mlruns`.
        served = self.uri.startswith(("http:", "https:", "databricks"))
        artifacts = None if served else str(self._workspace / ARTIFACTS)
        with _ignoring_duplicates():
            self.client.create_experiment(EXPERIMENT, artifacts, dict([EXPERIMENT_KIND]))
        return str(self.client.get_experiment_by_name(EXPERIMENT).experiment_id)

    @contextmanager
    def _as_tracking_uri(self) -> Iterator[None]:
        """Set MLflow's global URI for the calls that take no client, and then restore it."""
        import mlflow

        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        mlflow.set_tracking_uri(self.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(before)


@contextmanager
def _ignoring_duplicates() -> Iterator[None]:
    """Ignore "already exists", as another command may have created it first."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
