"""Preprocessing on real Ray, killed and run again, locally and on a real S3 server."""

import io
import json
import os
import random
import time

import boto3
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.servers import BUCKET, running, seaweed, wait_for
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


def contents(files):
    """The index and the tracks, without the keys, which follow the files' dates."""
    index = pq.read_table(io.BytesIO(files["index.parquet"]))
    keys = dict.fromkeys(index["source"].to_pylist())
    assert {name for name in files if "/" in name} == {f"tracks/{key}.parquet" for key in keys}
    tracks = [pq.read_table(io.BytesIO(files[f"tracks/{key}.parquet"])) for key in keys]
    return [table.drop_columns("source") for table in (index, *tracks)]


def local_files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def killed_three_times_then_finished(source, out, count_done, environment, log):
    rng = random.Random(out[:2])
    for _ in range(3):
        goal = count_done() + rng.randint(1, 8)
        with running([JEGAL, "preprocess", source, "--out", out], log, env=environment) as process:
            wait_for(lambda: count_done() >= goal or process.poll() is not None, "progress")  # noqa: B023
            time.sleep(rng.uniform(0, 0.05))
    before = count_done()
    result = json.loads(jegal("preprocess", source, "--out", out, "--json", env=environment).stdout)
    assert 3 <= before == result["skipped"] == 61 - result["processed"]
    assert result["rejected"] == []


def test_killed_and_rerun_locally(sources, tmp_path, cli):
    out = tmp_path / "corpus"

    def count_done():
        return len(list(out.glob("tracks/*.parquet")))

    killed_three_times_then_finished(sources, str(out), count_done, os.environ, tmp_path / "log")
    ingest(sources, tmp_path / "unbroken")
    assert contents(local_files(out)) == contents(local_files(tmp_path / "unbroken"))
    again = json.loads(cli("preprocess", sources, "--out", out, "--json").out)
    assert (again["processed"], again["skipped"]) == (0, 61)


@pytest.mark.long
def test_killed_and_rerun_on_s3(sources, tmp_path):
    (tmp_path / "s3").mkdir()
    with seaweed(tmp_path / "s3") as endpoint:
        bucket = boto3.resource("s3", endpoint_url=endpoint).Bucket(BUCKET)
        for file in sources.parent.iterdir():
            bucket.upload_file(file, f"in/{file.name}")
        killed_three_times_then_finished(
            f"s3://{BUCKET}/in/list.csv",
            f"s3://{BUCKET}/out",
            lambda: len(list(bucket.objects.filter(Prefix="out/tracks/"))),
            os.environ | {"AWS_ENDPOINT_URL": endpoint},
            tmp_path / "log",
        )
        stored = [item for item in bucket.objects.filter(Prefix="out/") if item.size]
        files = {item.key.removeprefix("out/"): item.get()["Body"].read() for item in stored}
    ingest(sources, tmp_path / "unbroken")
    assert contents(files) == contents(local_files(tmp_path / "unbroken"))


def test_a_broken_video_is_one_line_and_is_recorded(tmp_path, cli):
    (tmp_path / "talk.mp4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(500))
    done = jegal("preprocess", "talk.mp4", "--out", "corpus", status=2)
    (line,) = done.stderr.splitlines()
    assert "talk.mp4: the file is truncated or damaged" in line
    assert json.loads(cli("inspect", "corpus", "--json").out)["rejected"][0]["video"] == "talk.mp4"
