"""What a command imports is most of its time on one short clip."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# One process for all, as importing torch takes seconds. So the lightest commands come first.
RUN_EACH = """
import json, pathlib, sys
import jegal
from jegal.cli import main

imported = {}
for name, *given in json.loads(sys.argv[1]):
    if name == "load":
        jegal.load(given[0]).embed(given[1], text="a big wave")
    else:
        assert main([name, *given]) == 0, name
    imported[name] = list(sys.modules)
pathlib.Path("imported.json").write_text(json.dumps(imported))
"""
# Each command here, and every one before it, does without these. "evaluate" is the last.
UNNEEDED = {
    "track": {"pydantic"},
    "annotate": {"torch"},
    "spot": {"pandas", "scipy.linalg", "scipy.sparse"},
    "evaluate": {
        *("ray", "mlflow", "transformers", "sklearn", "matplotlib", "torchaudio"),
        *("torch._dynamo", "sympy", "scipy.signal", "scipy.stats"),
    },
}


def test_one_short_clip_imports_only_what_it_needs(model_folder, manifest, corpus, tmp_path):
    clip = min(manifest.parent.glob("*.npy"))
    commands = [
        ["track", clip, "--out", "tracked.npy"],
        ["annotate", clip],
        ["sync", model_folder, clip, "--audio", clip.with_suffix(".wav")],
        ["embed", model_folder, clip, "--out", "clip.npz"],
        ["load", model_folder, clip],
        ["spot", model_folder, clip],
        ["speaker", model_folder, clip],
        ["index", model_folder, clip, "--out", "index"],
        ["search", model_folder, "index", "a big wave"],
        ["inspect", corpus.root],
        ["evaluate", model_folder, corpus.root],
    ]
    done = subprocess.run(
        [sys.executable, "-c", RUN_EACH, json.dumps(commands, default=str)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    imported = json.loads((tmp_path / "imported.json").read_text())
    assert {name: UNNEEDED[name] & {*imported[name]} for name in UNNEEDED} == {
        name: set() for name in UNNEEDED
    }
