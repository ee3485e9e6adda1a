import pytest

from jegal.jobs.evaluate_new import evaluate_new
from jegal.registry.client import Registry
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
