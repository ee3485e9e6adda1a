import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from jegal.errors import JegalError
from jegal.jobs.runs import Request, RunFolder
from jegal.jobs.train import prepare
from jegal.plugins import LOSSES, register_loss
from jegal.storage import Location
from tests.small import tiny_settings

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def claim(corpus, text_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(LOSSES, "_classes", {})
    register_loss("mine")(object)

    def claim(*assignments, name=None):
        settings = tiny_settings(text_encoder, *assignments)
        request = Request(settings=settings, workspace=Location.of(tmp_path), name=name)
        with ExitStack() as stack:
            return prepare(corpus, request, stack, "run", {}).run

    return claim


@pytest.fixture
def earlier(claim):
    """An unfinished run with the keys of 0.2.0's recipes, which therefore has another name."""
    run = claim()
    recipe = run.read("recipe")
    kept = json.loads((FORMATS / "recipe-1.json").read_text())
    for key, old in kept.items():
        if isinstance(old, dict):
            kept[key] = {name: recipe.get(key, old)[name] for name in old}
        else:
            kept[key] = recipe[key]
    run.root.delete()
    (earlier := RunFolder(run.root.parent / "run-0123456789")).write("recipe", kept)
    return earlier


def test_an_earlier_releases_run_resumes_if_its_settings_mean_the_same(claim, earlier):
    assert claim("training.keypoint_drop=0") == earlier
    assert claim("training.keypoint_drop=0", name=earlier.root.name) == earlier
    assert claim("training.keypoint_drop=0", "loss.beta=0.1") != earlier


def test_it_is_not_restarted_in_silence_if_a_default_has_changed(claim, earlier):
    with pytest.raises(JegalError, match=r"run-0123456789.*training.keypoint_drop=0.0, or.*--name"):
        claim()
    with pytest.raises(JegalError, match=r"keypoint_drop was 0\.0 and is now 0\.2"):
        claim(name=earlier.root.name)
    assert claim(name="anew").read("recipe")
    assert claim("loss.beta=0.1").read("recipe")


def test_a_run_outlives_any_setting_that_a_release_adds_with_a_default(claim):
    run = claim("training.weight_decay=0.0001")
    recipe = run.read("recipe")
    del recipe["training"]["weight_decay"]
    run.root.delete()
    (earlier := RunFolder(run.root.parent / "run-0123456789")).write("recipe", recipe)
    assert claim("training.weight_decay=0.0001") == earlier


def test_settings_that_change_no_result_do_not_count(claim):
    assert claim("training.loader_processes=3", "training.workers=2", "sync.width=32") == claim()


def test_another_commands_run_is_refused(claim):
    run = claim(name="mine")
    run.write("recipe", run.read("recipe") | {"kind": "sweep"})
    with pytest.raises(JegalError, match="kind was sweep and is now run"):
        claim(name="mine")


def test_its_finished_run_is_named_and_a_new_one_begins(claim, earlier, monkeypatch):
    warnings = []
    monkeypatch.setattr("jegal.jobs.runs.log.warning", lambda *parts: warnings.append(parts))
    (earlier.best / "model.json").write_bytes(b"{}")
    assert claim().root != earlier.root
    assert [name for _, name in warnings] == ["run-0123456789"]


def test_an_added_loss_makes_another_run(claim):
    plain, added = claim(), claim("loss.extra.mine=0.5")
    assert plain.root != added.root
    assert json.loads(added.read("recipe")["loss"]["extra"]) == {"mine": 0.5}
    with pytest.raises(JegalError, match=r"loss\.extra was \{\} and is now .*mine"):
        claim("loss.extra.mine=0.5", name=plain.root.name)


def test_an_unknown_loss_is_refused_before_a_run_is_made(claim, tmp_path):
    with pytest.raises(JegalError, match="no loss is registered as 'mien'"):
        claim("loss.extra.mien=1")
    assert not (tmp_path / "runs").exists()
