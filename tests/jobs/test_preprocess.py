"""Preprocessing on real Ray, killed and run again, locally and on a real S3 server."""

import json
import random

import numpy as np
import pytest

from jegal.corpus.format import TRACK_SCHEMA, parquet_files, read_table
from jegal.corpus.reading import Corpus
from jegal.corpus.track_data import TrackReader
from jegal.storage import Location
from jegal.workspace import copy_folder
from tests.servers import running, wait_for
from tests.small import JEGAL, ingest, jegal, read_manifest, write_manifest

pytestmark = pytest.mark.slow


@pytest.fixture
def sources(manifest, tmp_path):
    """Many short sources, and one that is long enough to be shared between workers."""
    folder = tmp_path / "sources"
    folder.mkdir()
    first, rows = read_manifest(manifest)[0], []
    keypoints = np.load(first["keypoints"])
    for number in range(61):
        repeats = 1 if number else 14
        moved = keypoints + np.float32([number, number, 0])
        np.save(folder / f"take {number}.npy", np.tile(moved, (repeats, 1, 1)))
        words = [{"word": "big", "start": s, "end": s + 0.5} for s in range(28 * repeats)]
        (folder / f"take {number}.json").write_text(json.dumps({"segments": [{"words": words}]}))
        rows.append({"keypoints": f"take {number}.npy"})
    return write_manifest(folder / "list.csv", rows)


def contents(root):
    """The index and the tracks, without the keys, which follow the files' dates."""
    corpus = Corpus(root)
    folders = {file.parent.name for file in corpus.root.files() if file.parent != corpus.root}
    assert folders == {"tracks", "catalogue"}
    assert not [file for file in corpus.root.files() if file.name.endswith(".partial")]
    data = [TrackReader(corpus.root).track(track).visual.tobytes() for track in corpus.tracks()]
    return corpus.index.drop_columns("source"), data


def stored_count(root):
    files = parquet_files(Location.of(root) / "tracks")
    tables = (read_table(file, TRACK_SCHEMA, ["source"]) for file in files)
    return len({key for table in tables for key in table["source"].to_pylist()})


def killed_three_times_then_finished(source, out, log):
    rng = random.Random(out[:2])
    for _ in range(3):
        goal = stored_count(out) + rng.randint(1, 8)
        with running([JEGAL, "preprocess", source, "--out", out], log) as process:
            wait_for(lambda: stored_count(out) >= goal or process.poll() is not None, "progress")  # noqa: B023
    before = stored_count(out)
    result = json.loads(jegal("preprocess", source, "--out", out, "--json").stdout)
    assert 3 <= before == result["skipped"] == 61 - result["processed"]
    assert result["rejected"] == []


def test_killed_and_rerun_locally(sources, tmp_path, cli):
    out = tmp_path / "corpus"
    killed_three_times_then_finished(sources, str(out), tmp_path / "log")
    ingest(sources, tmp_path / "unbroken")
    assert contents(out) == contents(tmp_path / "unbroken")
    again = json.loads(cli("preprocess", sources, "--out", out, "--json").out)
    assert (again["processed"], again["skipped"]) == (0, 61)


@pytest.mark.long
def test_killed_and_rerun_on_s3(sources, s3, tmp_path):
    copy_folder(Location.of(sources.parent), s3 / "in")
    killed_three_times_then_finished(f"{s3}/in/list.csv", f"{s3}/out", tmp_path / "log")
    ingest(sources, tmp_path / "unbroken")
    assert contents(s3 / "out") == contents(tmp_path / "unbroken")


def test_a_broken_video_is_one_line_and_is_recorded(tmp_path, cli):
    (tmp_path / "talk.mp4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(500))
    done = jegal("preprocess", "talk.mp4", "--out", "corpus", status=2)
    (line,) = done.stderr.splitlines()
    assert "talk.mp4: the file is truncated or damaged" in line
    assert json.loads(cli("inspect", "corpus", "--json").out)["rejected"][0]["video"] == "talk.mp4"
