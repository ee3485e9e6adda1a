import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.jobs import executor, recordings
from jegal.recordings.sources import list_sources
from tests.small import read_manifest, write_manifest


@pytest.mark.parametrize("kind", ["manifest", "corpus"])
def test_an_input_that_other_nodes_cannot_see_is_refused_before_the_work(
    cli, monkeypatch, model_folder, manifest, corpus, kind
):
    def unseen(location, writable):
        raise JegalError(f"a node cannot see {location}")

    monkeypatch.delenv("JEGAL_EXECUTOR")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    monkeypatch.setattr(executor, "ray_session", nullcontext)
    monkeypatch.setattr(executor, "check_shared", unseen)
    source = manifest if kind == "manifest" else corpus.root
    said = cli("embed", model_folder, source, "--out=all.parquet", status=2).err
    assert said == f"jegal: a node cannot see {source}\n"


@pytest.mark.slow
def test_a_few_arrays_need_no_ray_and_a_bad_one_costs_only_itself(
    cli, monkeypatch, model_folder, manifest, tmp_path
):
    monkeypatch.delattr(executor, "ray_session")
    (tmp_path / "bad.npy").write_text("no array")
    rows = [{"keypoints": "bad.npy"}, *read_manifest(manifest)[:2]]
    listing = write_manifest(tmp_path / "three.csv", rows)
    assert "bad.npy" in cli("embed", model_folder, listing, "--out=all.npz").err
    assert sum(key.endswith("/gesture") for key in np.load("all.npz")) == 2


def test_video_and_speech_without_times_are_heavy_work(manifest, tmp_path):
    timed = read_manifest(manifest)[0]
    rows = [
        timed,
        {"keypoints": "a.npy", "text": "big"},
        {"keypoints": "b.npy", "audio": timed["audio"]},
        {"keypoints": "c.npy", "audio": timed["audio"], "text": "big"},
        {"video": "d.mp4", "transcript": timed["transcript"]},
    ]
    sources = list_sources(str(write_manifest(tmp_path / "five.csv", rows)))
    heavy = {source.name for source in sources if not recordings.is_light(source)}
    assert heavy == {"b.npy", "c.npy", "d.mp4"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["embed --out=all.npz", "spot --out=all.csv"])
def test_only_the_workers_import_torch(command, model_folder, manifest, tmp_path):
    listing = write_manifest(tmp_path / "two.csv", read_manifest(manifest)[:2])
    script = "import sys, jegal.cli; assert not jegal.cli.main() and 'torch' not in sys.modules"
    arguments = [*command.split(), model_folder, listing]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
