from unittest.mock import Mock

import pytest

from jegal.errors import StorageError
from jegal.jobs.evaluate_new import evaluate_new
from jegal.registry.client import Registry, Version
from jegal.storage import Location


@pytest.mark.slow
def test_each_version_is_scored_once_and_a_failure_costs_one(model_folder, corpus, tmp_path):
    workspace = Location.of(tmp_path)
    registry = Registry(workspace)
    good, bad = (
        registry.register(
            model_folder, registry.start_run("run", {"corpus.location": root}, {}), "jegal", "", {}
        )
        for root in (corpus.root, tmp_path / "gone")
    )
    scored, failed = evaluate_new(workspace)
    assert (scored, list(failed)) == ([good.uri], [bad.uri])
    assert "test_spotting" in registry.version_tags(good)
    assert evaluate_new(workspace)[0] == []


def test_a_storage_fault_ends_the_command(cli, tmp_path, monkeypatch):
    versions = {Version("jegal", number, "run"): {} for number in "12"}
    registry = Mock(versions=lambda: versions, parameters=lambda _: {"corpus.location": "corpus"})
    monkeypatch.setattr("jegal.jobs.evaluate_new.Registry", Mock(return_value=registry))
    corpus = Mock(side_effect=StorageError("cannot read index.parquet: the disk is gone"))
    monkeypatch.setattr("jegal.jobs.evaluate_new.Corpus", corpus)
    said = cli("evaluate-new", "--workspace", tmp_path, status=3).err
    assert said == "jegal: cannot read index.parquet: the disk is gone\n"
    assert corpus.call_count == 1
