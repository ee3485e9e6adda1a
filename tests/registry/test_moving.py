import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import pytest

import jegal
from jegal.registry import moving
from jegal.registry.client import Registry
from jegal.storage import Location

URI = "models:/jegal@champion"


def register(workspace, model_folder):
    registry = Registry(Location.of(workspace))
    run_id = registry.start_run("run", {}, {})
    version = registry.register(model_folder, run_id, "jegal", "", {})
    registry.log_files(run_id, [model_folder / "model.json"])
    registry.set_champion(version)
    return version


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def original(model_folder, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    return workspace, register(workspace, model_folder)


@pytest.fixture
def moved(original, tmp_path):
    """The workspace in a new place, and no longer in its first."""
    first, hidden = original[0], tmp_path / "hidden"
    first.rename(hidden)
    yield shutil.copytree(hidden, tmp_path / "Zoë's work #2")
    hidden.rename(first)


@pytest.fixture
def tracking():
    yield lambda workspace: mlflow.set_tracking_uri(f"sqlite:///{workspace}/mlflow.db")
    mlflow.set_tracking_uri(None)


def test_a_moved_workspace_opens_in_jegal_and_then_in_mlflow(moved, original, tracking):
    assert jegal.load(URI, workspace=moved).description.kind == "jegal"
    tracking(moved)
    assert mlflow.pyfunc.load_model(URI).predict([{"text": "a big idea"}]).words[0][1] == "big"
    listed = mlflow.MlflowClient().list_artifacts(original[1].run_id)
    assert [file.path for file in listed] == ["model.json"]


def test_a_moved_database_that_the_tracking_uri_names_is_followed(moved, tracking, tmp_path):
    tracking(moved)
    assert jegal.load(URI, workspace=tmp_path / "unused").description.kind == "jegal"


def test_a_copy_neither_reads_nor_writes_its_original(original, model_folder, tmp_path):
    before = files(original[0])
    copy = shutil.copytree(original[0], tmp_path / "copy")
    next(copy.rglob("weights.safetensors")).write_bytes(b"the copy's")
    fetched = Registry(Location.of(copy)).download("models:/jegal/1", tmp_path / "fetched")
    assert (fetched / "weights.safetensors").read_bytes() == b"the copy's"
    assert register(copy, model_folder).number == "2"
    assert len(list(copy.rglob("weights.safetensors"))) == 2
    assert files(original[0]) == before


def test_a_database_that_lies_apart_from_its_artifacts_is_left_alone(original, tmp_path):
    shutil.copy(original[0] / "mlflow.db", tmp_path)
    before = files(tmp_path)
    assert jegal.load(URI, workspace=tmp_path).description.kind == "jegal"
    assert files(tmp_path) == before


def test_a_read_only_moved_workspace_opens(moved, monkeypatch):
    def connect(file, *options, working=sqlite3.connect, **more):  # root ignores permissions
        if Path(file).parent == moved:
            return working(f"{Path(file).as_uri()}?mode=ro", uri=True)
        return working(file, *options, **more)

    monkeypatch.setattr(moving.sqlite3, "connect", connect)
    before = files(moved)
    assert jegal.load(URI, workspace=moved).description.kind == "jegal"
    assert files(moved) == before


def test_no_path_in_the_database_is_left_behind(moved, original):
    Registry(Location.of(moved))
    with closing(sqlite3.connect(moved / "mlflow.db")) as connection:
        assert not [line for line in connection.iterdump() if str(original[0]) in line]


def test_a_model_that_names_the_loader_of_earlier_releases_opens(moved, tracking):
    description = next(moved.rglob("MLmodel"))
    text = description.read_text()
    assert "jegal.registry.pyfunc" in text
    description.write_text(text.replace("jegal.registry.pyfunc", "jegal.platform.pyfunc"))
    jegal.load(URI, workspace=moved)
    tracking(moved)
    assert len(mlflow.pyfunc.load_model(URI).predict([{"text": "a big idea"}]).content[0]) == 3
