"""How preprocessing, training and evaluation grow with the number of sources.

    PYTHONPATH=. python benchmarks/scale.py growth [--sources 100000]
    PYTHONPATH=. python benchmarks/scale.py rerun [--sources 550000]

The sources are tiny and synthetic: 2.2 s of eight random features, and a transcript. So what is
measured is what each source costs besides decoding, tracking and the networks.

`growth` runs the three commands on a tenth of the sources and on all of them. Sources and corpus
are on a real S3 server, behind a proxy that adds 25 ms to each request and counts them.

`rerun` adds one file to a local corpus. To save time, that corpus's catalogue repeats the rows of
one real source under every source's key, and its files of tracks are links to one.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from processes import JEGAL, Cost, cost

from infra.s3_proxy import s3_proxy
from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.groups import MAX_ITEMS
from jegal.corpus.identity import identify
from jegal.recordings.sources import iter_sources
from jegal.recordings.synthetic import GESTURED, PLAIN
from jegal.storage import Location
from tests.servers import BUCKET, seaweed
from tests.small import tiny_options, write_text_encoder

FRAMES, WORDS = 56, 13  # the paper's clips have about as many words
FOLDER_SIZE = 1000
S3_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "benchmark",
    "AWS_SECRET_ACCESS_KEY": "benchmark",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# Runs a command, and then writes its own process's peak resident memory to a file.
DRIVER = """
import re, sys, pathlib, jegal.cli
peak = pathlib.Path(sys.argv.pop(1))
try:
    sys.exit(jegal.cli.main())
finally:
    status = pathlib.Path("/proc/self/status").read_text()
    peak.write_text(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def source_files(number: int) -> dict[str, bytes]:
    rng, array = np.random.default_rng(number), io.BytesIO()
    np.save(array, rng.normal(size=(FRAMES, 8)).astype(np.float32))
    step = FRAMES / 25 / WORDS
    words = [
        {"word": word, "start": round(n * step, 3), "end": round((n + 0.9) * step, 3)}
        for n, word in enumerate(rng.choice([*GESTURED, *PLAIN], WORDS))
    ]
    return {".npy": array.getvalue(), ".json": json.dumps({"words": words}).encode()}


def measured(scratch: Path, *arguments: object) -> tuple[Cost, float]:
    """The cost of a command with all its processes, and its driver's peak in MiB."""
    spent = cost([sys.executable, "-c", DRIVER, scratch / "peak", *arguments], cwd=scratch)
    return spent, int((scratch / "peak").read_text()) / 1024


def growth(scratch: Path, count: int) -> None:
    os.environ.update(S3_SETTINGS)
    (scratch / "s3").mkdir()
    (scratch / "text").mkdir()
    model = tiny_options(
        write_text_encoder(scratch / "text"), "training.epochs=1", "training.batch_size=128"
    )
    talks = Location.of(f"s3://{BUCKET}/talks")

    def upload(number: int) -> None:
        for suffix, content in source_files(number).items():
            name = f"{number % 10}/{number // FOLDER_SIZE}/{number}{suffix}"
            (talks / name).write_bytes(content)

    with seaweed(scratch / "s3") as endpoint, s3_proxy(endpoint, delay=0.025) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        concurrently(upload, range(count))
        os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
        print("| Command | Sources | Seconds | CPU seconds | Driver, MiB | All processes, MiB "
              "| Requests a source | In flight |")  # fmt: skip
        for sources, size in ((talks / "0", count // 10), (talks, count)):
            corpus, workspace = f"s3://{BUCKET}/corpus-{size}", ["--workspace", scratch / str(size)]
            for command in (
                ["preprocess", sources, "--out", corpus],
                ["train", corpus, *model, *workspace],
                ["evaluate", "models:/jegal@champion", corpus, *workspace],
            ):
                proxy.reset()
                spent, driver = measured(scratch, *command)
                counts = proxy.counts()
                print(
                    f"| {command[0]} | {size:,} | {spent.seconds:.0f} | {spent.cpu_seconds:.0f} "
                    f"| {driver:.0f} | {spent.mebibytes:.0f} | {counts.requests / size:.2f} "
                    f"| {counts.mean_in_flight:.0f} |",
                    flush=True,
                )


def rerun(scratch: Path, count: int) -> None:
    talks, root = scratch / "talks", Location.of(scratch / "corpus")

    def add(number: int) -> None:
        first = number - number % FOLDER_SIZE
        (folder := talks / str(number // FOLDER_SIZE)).mkdir(parents=True, exist_ok=True)
        for suffix in (".npy", ".json"):
            if number == first:
                (folder / f"{number}{suffix}").write_bytes(source_files(number)[suffix])
            else:
                os.link(folder / f"{first}{suffix}", folder / f"{number}{suffix}")

    add(0)
    subprocess.run([JEGAL, "preprocess", talks, "--out", root.path], check=True)
    ((tracks,), (catalogue,)) = (root / format.TRACKS).files(), (root / format.CATALOGUE).files()
    template = format.read_table(catalogue, format.CATALOGUE_SCHEMA)
    (row,) = template.to_pylist()
    for number in range(1, count):
        add(number)
    entries = (e for e in map(identify, iter_sources(str(talks))) if e.source != row["source"])
    while batch := list(islice(entries, MAX_ITEMS)):
        name, rows = batch[0].source, []
        for entry in batch:
            own = {"source": entry.source, "fingerprint": entry.source[:16]}
            track = row["tracks"][0] | own | {"video": entry.video, "file": name}
            rows.append(row | own | {"path": entry.path, "tracks": [track]})
        os.link(tracks.path, format.tracks_file(root, name).path)
        table = pa.Table.from_pylist(rows, template.schema)
        format.write_table(format.catalogue_file(root, name), table)

    for title in ("indexing all", "adding one file"):
        add(count)
        count += 1
        spent, driver = measured(scratch, "preprocess", talks, "--out", root)
        print(f"{title}: {spent.cpu_seconds:.0f} CPU s, {driver:.0f} MiB in the driver", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["growth", "rerun"])
    parser.add_argument("--sources", type=int)
    chosen = parser.parse_args()
    run, default = {"growth": (growth, 100_000), "rerun": (rerun, 550_000)}[chosen.part]
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), chosen.sources or default)
