import json
from contextlib import ExitStack

import pytest

from jegal.errors import JegalError
from jegal.jobs.runs import Request, RunFolder
from jegal.jobs.train import prepare
from jegal.plugins import LOSSES, register_loss
from jegal.storage import Location
from tests.small import tiny_settings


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
    """An unfinished run of a release that lacked a setting, and so named it differently."""
    run = claim()
    recipe = run.read("recipe")
    del recipe["loss"]["extra"]
    run.root.delete()
    (earlier := RunFolder(run.root.parent / "run-0123456789")).write("recipe", recipe)
    return earlier


def test_an_earlier_releases_unfinished_run_is_not_restarted_in_silence(claim, earlier):
    with pytest.raises(JegalError, match=r"earlier release.*run-0123456789.*--name"):
        claim()
    assert claim(name="anew").read("recipe")
    assert claim("loss.beta=0.1").read("recipe")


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
