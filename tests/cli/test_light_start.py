"""What a command imports is most of its time on one short clip."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# One process for all, as importing torch takes seconds.
RUN_EACH = """
import json, pathlib, sys
from jegal.cli import main

imported = {}
for command in json.loads(sys.argv[1]):
    assert main(command) == 0, command
    imported[command[0]] = sorted({name.partition(".")[0] for name in sys.modules})
pathlib.Path("imported.json").write_text(json.dumps(imported))
"""
NOT_FOR_HELP = {"torch", "numpy", "pyarrow", "pydantic"}
NOT_FOR_A_CLIP = {"ray", "mlflow", "matplotlib", "torchaudio", "transformers", "sklearn"}


def test_help_and_one_short_clip_import_only_what_they_need(
    model_folder, manifest, corpus, tmp_path
):
    clip = min(manifest.parent.glob("*.npy"))
    commands = [
        ["--help"],
        ["sync", model_folder, clip, "--audio", clip.with_suffix(".wav")],
        ["speaker", model_folder, clip],
        ["embed", model_folder, clip, "--out", "clip.npz"],
        ["spot", model_folder, clip],
        ["index", model_folder, clip, "--out", "index"],
        ["search", model_folder, "index", "a big wave"],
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
    assert not NOT_FOR_HELP & {*imported["--help"]}
    for command, packages in imported.items():
        assert not NOT_FOR_A_CLIP & {*packages}, command
