import subprocess
import sys

import pytest

from jegal.errors import JegalError
from jegal.plugins import Plugins


@pytest.fixture
def losses():
    return Plugins("loss", "jegal.losses")


def install(folder, module, source):
    (folder / f"{module}.py").write_text(source)
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[jegal.losses]\nmine = {module}:Mine\n")


def test_the_latest_class_of_a_name_is_found(losses):
    losses.register("mine")(int)
    assert losses.register("mine")(float) is float
    assert losses["mine"] is float


def test_an_entry_point_is_imported_only_when_asked_for(losses, tmp_path, monkeypatch):
    install(tmp_path, "lazy_plugin", "class Mine: ...")
    monkeypatch.syspath_prepend(tmp_path)
    assert "mine" in losses
    assert "lazy_plugin" not in sys.modules
    assert losses["mine"].__module__ == "lazy_plugin"


def test_a_broken_entry_point_is_named(losses, tmp_path, monkeypatch):
    install(tmp_path, "broken_plugin", "import no_such_library")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(JegalError, match=r"'mine' cannot be loaded.*no_such_library"):
        losses["mine"]


@pytest.mark.parametrize("name", ["unlisted", "unlisted:Mine", "unlisted.Mine"])
def test_a_name_is_never_imported(losses, name, tmp_path, monkeypatch):
    (tmp_path / "unlisted.py").write_text("class Mine: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(JegalError, match=r"@jegal\.register_loss.*jegal\.losses"):
        losses[name]
    assert "unlisted" not in sys.modules


@pytest.mark.parametrize("name", ["a.b", "owner/name", "", int])
def test_a_name_that_a_setting_could_not_hold_is_refused(losses, name):
    with pytest.raises(JegalError, match="takes a name"):
        losses.register(name)


def test_a_class_of_a_script_reaches_another_process():
    def python(code, given=b""):
        code = f"import pickle, sys; from jegal import plugins\n{code}"
        return subprocess.run([sys.executable, "-c", code], input=given, capture_output=True).stdout

    sent = python(
        "@plugins.register_loss('mine')\nclass Mine: answer = 42\n"
        "pickle.dump(plugins.registered(), sys.stdout.buffer)"
    )
    receive = "plugins.restore(pickle.load(sys.stdin.buffer)); print(plugins.LOSSES['mine'].answer)"
    assert python(receive, sent).strip() == b"42"
