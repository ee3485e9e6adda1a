"""docs/extending.md, run as it is written."""

import json
import math
import os
import shlex
import tomllib

import pytest
import torch
from safetensors.torch import load_file

import jegal
from jegal.registry.client import Registry
from jegal.storage import Location
from tests import small
from tests.manual.pages import blocks, commands

MODULES = {
    code.split()[1]: code
    for code in blocks("docs/extending.md", "python")
    if code.startswith("# my_")
}


def install(folder):
    """What pip leaves of a package with the page's modules and entry points."""
    (info := folder / "mine-1.0.dist-info").mkdir(parents=True)
    for name, code in MODULES.items():
        (folder / name).write_text(code, encoding="utf-8")
    groups = tomllib.loads(*blocks("docs/extending.md", "toml"))["project"]["entry-points"]
    lines = [
        f"[{group}]\n{name} = {cls}" for group in groups for name, cls in groups[group].items()
    ]
    (info / "entry_points.txt").write_text("\n".join(lines))
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(small.ROOT)])}


def test_each_example_is_under_40_lines():
    assert [len(code.splitlines()) < 40 for code in MODULES.values()] == [True] * 3


@pytest.mark.slow
def test_the_page_trains_on_two_workers_and_its_model_is_used(
    corpus, manifest, text_encoder, tmp_path
):
    how = {"cwd": tmp_path, "env": install(tmp_path / "site")}
    (tmp_path / "corpus").symlink_to(corpus.root.path)
    _, *command = shlex.split(*commands(*blocks("docs/extending.md", "sh")))
    tiny = [f"--set={assignment}" for assignment in small.tiny_assignments(text_encoder)]
    done = small.jegal(*command, *tiny, "--json", **how)
    assert "on 2 worker(s)" in done.stderr
    assert "uniformity" in done.stderr

    (run,) = (workspace := tmp_path / "jegal-workspace").glob("runs/*")
    for row in json.loads((run / "history.json").read_text()):
        built_in = (row["phrase_loss"] + row["coupling_loss"]) / 2 + row["sync_loss"]
        assert row["uniformity_loss"] < 0
        assert math.isclose(row["loss"], built_in + 0.1 * row["uniformity_loss"], rel_tol=1e-4)
    run_id = json.loads((run / "mlflow.json").read_text())
    assert Registry(Location.of(workspace)).logged_steps(run_id, "uniformity_loss") == {1, 2}
    first, last = (load_file(run / name / "weights.safetensors") for name in ("start", "model"))
    for name in ("visual_encoder.gru.weight_hh_l0", "audio_encoder.layers.1.weight"):
        assert not torch.equal(first[name], last[name])

    uri, clip = json.loads(done.stdout)["model"], min(manifest.parent.glob("*.npy"))
    words = json.loads(small.jegal("spot", uri, clip, "--beats", "--json", **how).stdout)["words"]
    assert len(words) > 5
    assert all(math.isfinite(word["score"]) for word in words)
    with pytest.raises(jegal.JegalError, match="no visual encoder is registered as 'gru'"):
        jegal.load(run / "model")
