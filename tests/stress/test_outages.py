"""A service that is away at the start is one line, at once. Nothing listens on port 1."""

from importlib import import_module

import pytest

from jegal.errors import StorageError, TransientError
from jegal.registry.client import Registry
from jegal.registry.store import one_line_errors
from jegal.storage import Location
from tests.small import tiny_options

pytestmark = pytest.mark.timeout(90)  # waiting out an outage takes minutes


def test_s3_is_gone(cli):
    for command in ("inspect s3://gone/corpus", "embed model video --out=s3://gone/a.npz"):
        (line,) = cli(*command.split(), status=3).err.splitlines()
        assert "S3 does not answer at http://127.0.0.1:1" in line


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2"])
def test_mlflow_is_gone(cli, corpus, text_encoder, monkeypatch, scheme):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://ann:secret@127.0.0.1:1")
    (line,) = cli("train", corpus.root, *tiny_options(text_encoder), status=2).err.splitlines()
    assert f"MLflow cannot be reached at {scheme}://127.0.0.1:1 " in line
    assert "Connection refused" in line
    assert "secret" not in line


def test_a_worker_that_starts_in_an_outage_does_not_give_up(monkeypatch, tmp_path, quick_retries):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    monkeypatch.setenv("RAY_RAYLET_PID", "1")
    assert Registry(Location.of(tmp_path)).uri == "http://127.0.0.1:1"
    with pytest.raises(StorageError, match="S3 cannot be reached"):  # after every retry
        Location.of("s3://gone-for-a-worker/corpus").exists()

    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")  # the driver of a submitted job
    with pytest.raises(StorageError, match="S3 does not answer"):
        Location.of("s3://gone/corpus").exists()


def test_mlflow_that_goes_away_midway_is_no_mistake(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(TransientError, match="MLflow failed"), one_line_errors():
        import_module("mlflow").MlflowClient("http://127.0.0.1:1").get_run("0")
