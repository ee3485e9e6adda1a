import os
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.jobs import embed, executor, recordings
from jegal.recordings.sources import list_sources
from tests.small import ROOT, read_manifest, write_manifest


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


def embedder_that_waits_for_seven_others(folder, *arguments):
    """Notes which GPU it has as it starts a tracker, and goes on once eight have started."""
    from jegal.tracking.tracker import PersonTracker

    start = PersonTracker.__init__

    def start_together(*given, **named):
        (folder / str(os.getpid())).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        while len(list(folder.iterdir())) < 8:
            time.sleep(0.1)
        start(*given, **named)

    PersonTracker.__init__ = start_together
    return embed._source_embedder(*arguments)


@pytest.mark.slow
@pytest.mark.long
def test_one_gpu_and_eight_cpus_embed_videos_with_eight_trackers(
    cli, monkeypatch, model_folder, shared, tmp_path
):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 8, "GPU": 1, "memory": 3e10}')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("JEGAL_EXECUTOR", "ray")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # Ray's workers import this module
    (trackers := tmp_path / "trackers").mkdir()
    waiting = partial(embedder_that_waits_for_seven_others, trackers)
    monkeypatch.setattr(embed, "_source_embedder", waiting)
    video = shared / "data/talks/corden_1181.mp4"
    rows = [{"video": video, "start": second, "end": second + 0.6} for second in range(8)]
    listing = write_manifest(tmp_path / "eight.csv", rows)
    cli("embed", model_folder, listing, "--use=video", "--out=all.npz")
    assert sum(key.endswith("/gesture") for key in np.load("all.npz")) == 8
    gpus = [file.read_text() for file in trackers.iterdir()]
    assert len(gpus) == 8 and gpus.count("0") >= 4  # as many as the GPU's memory holds
