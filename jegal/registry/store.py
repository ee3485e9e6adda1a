"""Reaching MLflow's server or database, and saying in one line why that failed."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock

from jegal.errors import JegalError, TransientError
from jegal.outages import FIRST_CONTACT_SECONDS
from jegal.privacy import private_environment
from jegal.storage import Location

SECONDS_TO_WAIT_FOR_A_WRITER = 60
_QUIET = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@contextmanager
def using_mlflow() -> Iterator[None]:
    """Around every call: MLflow sends no telemetry, and prints nothing."""
    with private_environment(_QUIET):
        import mlflow  # which sets the level of its logger

        with private_environment(silenced=[mlflow.__name__, "alembic"]):
            yield


def workspace_database(file: Location) -> str:
    """The URI of an SQLite file, created atomically: MLflow cannot finish a half-made one."""
    import mlflow

    if not file.exists():
        Path(file.parent.path).mkdir(parents=True, exist_ok=True)
        with FileLock(Path(file.parent.path, ".mlflow.lock")):
            if not file.exists():
                with file.writing() as path:
                    mlflow.MlflowClient(f"sqlite:///{path}")
    return f"sqlite:///{file}"


@cache
def check_reachable(uri: str) -> None:
    """Fail quickly if MLflow is down at the start. Later requests are retried for minutes."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request
    from sqlalchemy import create_engine
    from sqlalchemy.exc import OperationalError

    try:
        if uri.startswith(("http:", "https:")):
            login = get_default_host_creds(uri)
            http_request(login, "/health", "GET", max_retries=1, timeout=FIRST_CONTACT_SECONDS)
        elif uri.startswith(("postgresql", "mysql")):
            create_engine(
                uri, connect_args={"connect_timeout": FIRST_CONTACT_SECONDS}
            ).connect().close()
    except (MlflowException, OperationalError) as error:
        raise JegalError(
            f"MLflow cannot be reached at {without_password(uri)} ({_first_cause(error)}): start "
            "it, or correct MLFLOW_TRACKING_URI"
        ) from error


def _first_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return without_password(str(error).strip().partition("\n")[0])[:200]


@contextmanager
def one_line_errors(context: str = "MLflow failed") -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import DatabaseError, OperationalError

    try:
        with using_mlflow():
            yield
    except (MlflowException, DatabaseError, sqlite3.DatabaseError) as error:
        cause = without_password(str(error).splitlines()[0])
        # MLflow words a request that ran out of retries in this way, and gives it no own class.
        is_outage = isinstance(error, OperationalError) or cause.startswith("API request to http")
        raise (TransientError if is_outage else JegalError)(f"{context}: {cause[:300]}") from error


def without_password(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)
