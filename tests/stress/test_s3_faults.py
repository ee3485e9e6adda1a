"""Whatever S3 does, `jegal preprocess` gives a clean run's corpus, or fails and its rerun does."""

import json
import subprocess

import numpy as np
import pytest

from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.storage import Location, leases
from jegal.workspace import copy_folder
from tests.small import JEGAL, read_manifest

pytestmark = pytest.mark.slow
SOURCES = 8
READING = ["--fps", "25", "--layout", "mediapipe"]


@pytest.fixture
def sources(manifest, s3, tmp_path, monkeypatch, quick_retries):
    """Synthetic keypoints, each with a transcript that only a listing finds."""
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0)  # a run that fails leaves its lease behind
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 10**6)
    keypoints = np.load(read_manifest(manifest)[0]["keypoints"])[:200]
    for number in range(SOURCES):
        (folder := tmp_path / f"in/speaker-{number % 3}").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", keypoints + np.float32([number, number, 0]))
        words = [{"word": f"word{number}", "start": s, "end": s + 0.5} for s in range(8)]
        (folder / f"{number}.json").write_text(json.dumps({"segments": [{"words": words}]}))
    copy_folder(Location.of(tmp_path / "in"), s3 / "in")
    return s3 / "in"


@pytest.fixture
def preprocess(cli, sources):
    return lambda out, status=0: cli("preprocess", sources, "--out", out, *READING, status=status)


@pytest.fixture
def clean(preprocess, s3, proxy):
    """What a run without faults makes, and how many requests it takes."""
    proxy.reset()
    preprocess(s3 / "clean")
    requests = proxy.counts().requests
    return contents(s3 / "clean"), requests


def contents(root):
    corpus = Corpus(root)
    words = [list(track.text) for track in corpus.tracks()]
    assert sorted(words) == [[f"word{number}"] * 8 for number in range(SOURCES)]
    data = [TrackReader(root).track(track).visual.tobytes() for track in corpus.tracks()]
    return corpus.identity(), words, data


def test_throttled_failed_and_broken_requests(preprocess, clean, s3, proxy):
    for seed in range(4):
        proxy.set(throttled=0.05, failed=0.05, broken=0.05, seed=seed)
        preprocess(s3 / str(seed))
        assert contents(s3 / str(seed)) == clean[0]
    assert proxy.counts().faults > 10


def test_credentials_that_expire_midway(cli, preprocess, clean, s3, proxy):
    expected, requests = clean
    for after in np.linspace(2, requests - 5, 4, dtype=int).tolist():
        proxy.set(expired_after=after)
        out = s3 / str(after)
        assert "ExpiredToken" in preprocess(out, status=3).err.splitlines()[-1]
        proxy.set()
        preprocess(out)
        assert contents(out) == expected


def test_a_denied_transcript_ends_a_run_whose_workers_are_processes(
    preprocess, clean, s3, proxy, monkeypatch
):
    proxy.set(expired_after=0, only=r"/3\.json")
    with monkeypatch.context() as patch:
        patch.delenv("JEGAL_EXECUTOR")
        said = preprocess(s3 / "out", status=3).err
    assert "3.json: S3 answered 400 ExpiredToken" in said.splitlines()[-1]
    assert "Traceback" not in said
    proxy.set()
    preprocess(s3 / "out")
    assert contents(s3 / "out") == clean[0]


@pytest.mark.parametrize("folder", ["in", "out"])
def test_a_refused_listing(preprocess, clean, s3, proxy, folder):
    proxy.set(refuse_listings=True, only=f"prefix=\\w+%2F{folder}%2F")
    assert "AccessDenied" in preprocess(s3 / "out", status=3).err.splitlines()[-1]
    proxy.set()
    preprocess(s3 / "out")
    assert contents(s3 / "out") == clean[0]


def test_two_writers_started_together(sources, preprocess, clean, s3, proxy):
    proxy.set(delay=0.025)
    command = [JEGAL, "preprocess", str(sources), "--out", f"{s3}/out", *READING]
    writers = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = [writer.communicate()[1] for writer in writers]
    for writer, text in zip(writers, said, strict=True):
        assert writer.returncode == 0 or "another jegal command" in text
    proxy.set()
    if all(writer.returncode for writer in writers):
        preprocess(s3 / "out")
    assert contents(s3 / "out") == clean[0]
