"""CPU time and memory to list and identify tiny generated sources, against commit f5dff15.

    python benchmarks/listing.py [--sources 20000] [--no-baseline]

Each source is a .npy file with a transcript and a .wav beside it. Each case runs in a process of
its own, and the memory is how far its peak rose after the imports.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

_MEASURE = """
import resource, sys, time
{imports}
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
before, started = peak(), time.process_time()
count = sum(1 for _ in {entries})
print(1e6 * (time.process_time() - started) / count, peak() - before)
"""
_NOW = _MEASURE.format(
    imports="from jegal.corpus.identity import identify_each\n"
    "from jegal.recordings.sources import iter_sources",
    entries="identify_each(iter_sources(sys.argv[1]))",
)
_RELEASED = _MEASURE.format(
    imports="from jegal.ingest.survey import identify\n"
    "from jegal.ingest.sources import list_sources",
    entries="[identify(source) for source in list_sources(sys.argv[1])]",
)


def write_sources(folder: Path, count: int, per_folder: int) -> None:
    """With a manifest beside the folder. Links stand in for files, so that they take no space."""
    rows = ["keypoints,audio,transcript,speaker"]
    for number in range(count):
        if not number % 10_000:  # a file can have only so many links
            np.save(original := folder.parent / f"{folder.name}-{number}.npy", np.zeros((2, 7, 3)))
        stem = f"{folder.name}/{number // per_folder:05}/clip{number:06}"
        if not number % per_folder:
            (folder.parent / stem).parent.mkdir(parents=True)
        files = [f"{stem}{suffix}" for suffix in (".npy", ".wav", ".json")]
        for file in files:
            os.link(original, folder.parent / file)
        rows.append(f"{','.join(files)},speaker {number // 100}")
    folder.with_suffix(".csv").write_text("\n".join(rows))


def measure(program: str, code: Path, source: Path) -> tuple[float, float]:
    printed = subprocess.check_output(
        [sys.executable, "-c", program, source], cwd=code, env=os.environ | {"PYTHONPATH": "."}
    )
    microseconds, mebibytes = map(float, printed.split())
    return microseconds, mebibytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=20_000)
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    repository = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = subprocess.check_output(["git", "archive", "f5dff15", "jegal"], cwd=repository)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / "released", filter="data")
        write_sources(folder / "flat", arguments.sources, arguments.sources)
        write_sources(folder / "nested", arguments.sources, 10)
        for case in ("flat", "nested", "nested.csv"):
            time, memory = measure(_NOW, repository, folder / case)
            line = f"{case}: {time:.0f} µs a source, {memory:.0f} MiB"
            if not arguments.no_baseline:
                old_time, old_memory = measure(_RELEASED, folder / "released", folder / case)
                line += f"; f5dff15: {old_time:.0f} µs ({old_time / time:.1f} times), "
                line += f"{old_memory:.0f} MiB"
            print(line)


if __name__ == "__main__":
    main()
