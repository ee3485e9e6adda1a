"""How `jegal evaluate` grows with its corpus, in CPU time and in the driver's memory.

    PYTHONPATH=. python benchmarks/evaluate.py [--tracks 10000 100000]

The model is tiny and untrained. Each corpus is a few synthetic tracks of 3.6 s, which its index
lists over and over under other names. A tenth of them are the test split, and the model's
description says that it was trained on the rest.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from processes import cost

from jegal.corpus import format
from jegal.corpus.reading import Corpus
from jegal.recordings.synthetic import write_demo_sources
from jegal.training.build import build_model
from tests import small

# Runs a command, and then writes its own process's peak resident memory to a file.
DRIVER = """
import re, pathlib, jegal.cli
try:
    jegal.cli.main()
finally:
    status = pathlib.Path("/proc/self/status").read_text()
    pathlib.Path("peak").write_text(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def small_corpus(folder: Path) -> Corpus:
    speakers = {"train": 1, "validation": 1, "test": 1}
    rows = small.read_manifest(write_demo_sources(folder / "sources", speakers=speakers))
    manifest = small.write_manifest(folder / "short.csv", [row | {"end": "3.6"} for row in rows])
    return small.ingest(manifest, folder / "small")


def enlarge(corpus: Corpus, model: Path, count: int, folder: Path) -> None:
    """Write `folder`/corpus and `folder`/model."""
    root = shutil.copytree(corpus.root.path, folder / "corpus")
    numbers = np.arange(count)
    index = corpus.index.take(numbers % len(corpus.index))
    fingerprints = [f"{number:016x}" for number in range(count)]
    for name, values in (
        ("fingerprint", fingerprints),
        ("speaker", [f"speaker {number // 100}" for number in range(count)]),
        ("split", np.where(numbers < count // 10, "test", "train")),
    ):
        index = index.set_column(index.column_names.index(name), name, pa.array(values))
    pq.write_table(index, root / format.INDEX)
    sources = pq.read_table(root / format.SOURCES)
    whole = pa.array(
        [json.dumps([f"/talks/{n}.npy", None, None, None, None]) for n in range(count)]
    )
    sources = sources.take(numbers % len(sources))
    sources = sources.set_column(sources.column_names.index("place"), "place", whole)
    pq.write_table(sources, root / format.SOURCES)
    description = shutil.copytree(model, folder / "model") / "model.json"
    marks = {"training_fingerprints": fingerprints[count // 10 :]}
    description.write_text(json.dumps(json.loads(description.read_text()) | marks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().tracks
    os.environ["PYTHONPATH"] = str(Path(__file__).absolute().parents[1])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus = small_corpus(folder)
        for name in ("text", "model"):
            (folder / name).mkdir()
        settings = small.tiny_settings(small.write_text_encoder(folder / "text"))
        build_model(folder / "model", corpus, settings, None, None, {"synthetic": True})
        os.environ["JEGAL_EXECUTOR"] = "process"  # so that the driver's memory is all there is
        for count in counts:
            enlarge(corpus, folder / "model", count, own := folder / str(count))
            spent = cost([sys.executable, "-c", DRIVER, "evaluate", "model", "corpus"], cwd=own)
            peak = int((own / "peak").read_text()) / 1024
            print(f"{count:,} tracks: {spent.cpu_seconds:.0f} CPU seconds, {peak:.0f} MiB")


if __name__ == "__main__":
    main()
