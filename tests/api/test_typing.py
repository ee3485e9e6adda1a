"""What a user's editor and type checker see of the installed package."""

import ast
import inspect
import os
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import jegal
from tests.manual.pages import blocks
from tests.small import ROOT

USES = """
from pathlib import Path
from typing import assert_type

import numpy as np
import torch

import jegal

model = jegal.load(Path("model"), "float32")
assert_type(model.embed(torch.zeros(9, 75, 3), fps=30).gesture, np.ndarray | None)
assert_type(model.spot("talk.mp4").gestured[0].gesture_start, float | None)
assert_type(jegal.spot("model", "talk.mp4"), jegal.Spotting)
assert_type(model.who_speaks("talk.mp4").turns, list[jegal.Turn])
assert_type(model.sync("talk.mp4").frames, int | None)
assert_type(model.encode_motion(torch.zeros(1, 9, 75, 3)), torch.Tensor)
assert_type(jegal.open_index(model, "index").search("big"), list[jegal.Hit])
assert_type(jegal.open_corpus("corpus").clips("train")[0], jegal.Sample)
assert_type(jegal.train("corpus", init=model).metrics, dict[str, float])
assert_type(jegal.read_words("talk.eaf"), list[jegal.Word])

jegal.load(3)  # arg-type
model.embed(text=["big"])  # arg-type
model.embed("talk.npy", fps=[30])  # arg-type
model.spot("talk.mp4", treshold=3)  # call-arg
model.embbed("talk.mp4")  # attr-defined
jegal.lod("model")  # attr-defined
"""


def test_every_name_is_listed_typed_and_real():
    stub = ast.parse(Path(jegal.__file__).with_suffix(".pyi").read_text())
    typed = {alias.asname: node.module for node in stub.body for alias in node.names}
    assert sorted(typed) == dir(jegal) == jegal.__all__
    for name, module in typed.items():
        assert getattr(jegal, name) is getattr(__import__(module, fromlist=[name]), name)
    for function in filter(inspect.isfunction, (getattr(jegal, name) for name in typed)):
        assert typing.get_type_hints(function).keys() > {*inspect.signature(function).parameters}
        assert function.__doc__
    assert "who_speaks(model" in pydoc.plain(pydoc.render_doc(jegal))


def test_importing_jegal_imports_nothing_else():
    code = "import sys, importlib; old = {*sys.modules}; import jegal; print(*{*sys.modules} - old)"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"jegal"]


@pytest.mark.slow
def test_a_users_script_is_checked_against_the_installed_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    install = ["-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile", wheel]
    subprocess.run([sys.executable, *install, "--target", tmp_path / "site"], check=True)
    (user := tmp_path / "user").mkdir()
    scripts = {"uses.py": USES} | {
        f"page_{number}.py": code for number, code in enumerate(blocks("docs/python.md", "python"))
    }
    for name, code in scripts.items():
        (user / name).write_text(code, encoding="utf-8")
    # Only to save time: no type of the interface comes from these.
    (user / "mypy.ini").write_text(
        "[mypy]\n[mypy-mlflow.*,ray.*,transformers.*,whisperx.*,pyannote.*,mediapipe.*]\n"
        "follow_imports = skip\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "MYPY_CACHE_DIR": "cache"}
    command = [sys.executable, "-m", "mypy", "--no-error-summary", *scripts]
    report = subprocess.run(command, cwd=user, env=environment, capture_output=True, text=True)
    found = re.findall(r"^(\S+):(\d+): error: .*\[(\S+)\]$", report.stdout, re.MULTILINE)
    expected = [
        ("uses.py", str(number), line.partition("  # ")[2])
        for number, line in enumerate(USES.splitlines(), 1)
        if "  # " in line
    ]
    assert found == expected, report.stdout + report.stderr
