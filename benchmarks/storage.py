"""CPU time of reading and listing, beside boto3 and pyarrow on the same real S3 server.

    python -m benchmarks.storage

Only this process's CPU time is counted, and not the server's. `make tools` installs the server.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import boto3
from pyarrow import fs

from infra.s3_proxy import s3_proxy
from jegal.background import concurrently
from jegal.storage import Location, prefetched
from tests.servers import BUCKET, seaweed

FILES, READS, LOCAL_FILES = 2000, 1000, 20_000
CLIP_BYTES = 30_000


def microseconds(work: Callable[[], object], count: int) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) / count * 1e6


def on_s3(endpoint: str) -> None:
    with s3_proxy(endpoint) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
        root = Location.of(f"s3://{BUCKET}")
        (tracks := root / "tracks").write_bytes(os.urandom(100 * CLIP_BYTES))
        files = [root / f"small/{number}" for number in range(FILES)]
        concurrently(lambda file: file.write_bytes(bytes(1000)), files, 8)
        boto, arrow = boto3.client("s3"), fs.S3FileSystem(endpoint_override=proxy.endpoint)
        offsets = [number % 100 * CLIP_BYTES for number in range(READS)]

        def read_with_boto(offset: int) -> bytes:
            span = f"bytes={offset}-{offset + CLIP_BYTES - 1}"
            return boto.get_object(Bucket=BUCKET, Key="tracks", Range=span)["Body"].read()

        def read_with_arrow(offset: int) -> bytes:
            with arrow.open_input_file(tracks.path) as file:
                return file.read_at(CLIP_BYTES, offset)

        def list_with_boto() -> list:
            pages = boto.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="small/")
            return list(pages)

        def prefetch() -> None:
            with prefetched(files):
                for file in files:
                    file.read_bytes()

        selector = fs.FileSelector(f"{BUCKET}/small", recursive=True)
        cases: dict[str, tuple[Callable[[], object], int]] = {
            "a range, jegal": (
                lambda: [tracks.read_ranges([(at, CLIP_BYTES)]) for at in offsets],
                READS,
            ),
            "a range, boto3": (lambda: list(map(read_with_boto, offsets)), READS),
            "a range, pyarrow": (lambda: list(map(read_with_arrow, offsets)), READS),
            "a listed file, jegal": ((root / "small").files, FILES),
            "a listed file, boto3": (list_with_boto, FILES),
            "a listed file, pyarrow": (lambda: arrow.get_file_info(selector), FILES),
            "a prefetched file, jegal": (prefetch, FILES),
        }
        for name, (work, count) in cases.items():
            proxy.reset()
            cost = microseconds(work, count)
            print(f"S3, {name}: {cost:.0f} µs, {proxy.counts().requests / count:.3f} requests")


def on_disk(folder: Path) -> None:
    for number in range(LOCAL_FILES):
        (folder / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (folder / str(number % 100) / str(number)).touch()
    root = Location.of(folder)
    cost = microseconds(lambda: sum(1 for _ in root.walk()), LOCAL_FILES)
    print(f"Disk, a listed file: {cost:.1f} µs")
    (tracks := root / "tracks").write_bytes(bytes(CLIP_BYTES))
    cost = microseconds(
        lambda: [tracks.read_ranges([(0, CLIP_BYTES)]) for _ in range(READS)], READS
    )
    print(f"Disk, a range: {cost:.1f} µs")


def main() -> None:
    os.environ.pop("AWS_ENDPOINT_URL_S3", None)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="benchmark",
        AWS_SECRET_ACCESS_KEY="benchmark",
        AWS_DEFAULT_REGION="us-east-1",
    )
    with tempfile.TemporaryDirectory() as scratch:
        on_disk(Path(scratch, "files"))
        (folder := Path(scratch, "s3")).mkdir()
        with seaweed(folder) as endpoint:
            on_s3(endpoint)


if __name__ == "__main__":
    main()
