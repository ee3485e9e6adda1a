"""Preprocessing beside a plain pool, and how it grows with the length and the number of files.

python benchmarks/preprocess.py CLIP

The clip is repeated to each length and given word times, so that speech is left aside. The
baseline runs the same stages in a plain pool of two processes.
"""

import argparse
import json
import os
import sys
import tempfile
from functools import cache
from multiprocessing import Pool
from pathlib import Path

from processes import JEGAL, cost, repeat_video

from jegal.corpus.cutting import plan_parts
from jegal.corpus.groups import Group
from jegal.corpus.identity import identify
from jegal.corpus.probing import probe_for_corpus
from jegal.corpus.stages import Stages
from jegal.corpus.writing import open_for_writing
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.recordings.source import Source
from jegal.recordings.sources import list_sources
from jegal.settings import PreprocessSettings
from jegal.storage import Location

INPUTS = {"2 × 15 s": (2, 15), "20 × 15 s": (20, 15), "2 × 150 s": (2, 150)}


@cache
def stages() -> Stages:
    return Stages(Location.of(sys.argv[3]), PreprocessSettings())


def one_source(source: Source) -> None:
    probe = probe_for_corpus(source, PreprocessSettings(), MEDIAPIPE)
    stages().find_tracks(Group.of(plan_parts(source, identify(source).source, probe)))


def write_words(video: Path, seconds: int) -> None:
    starts = [0.4 * number for number in range(seconds * 5 // 2)]
    words = [{"word": "big", "start": start, "end": start + 0.3} for start in starts]
    video.with_suffix(".json").write_text(json.dumps({"segments": [{"words": words}]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    clip, results = parser.parse_args().clip, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, (count, seconds) in INPUTS.items():
            (folder := Path(scratch, name)).mkdir()
            first = repeat_video(clip, folder / "0.mp4", seconds)
            for number in range(count):
                if number:
                    os.link(first, folder / f"{number}.mp4")
                write_words(folder / f"{number}.mp4", seconds)
            used = results[name] = cost([JEGAL, "preprocess", folder, "--out", f"{folder} corpus"])
            print(f"{name:10} {used.seconds:6.1f} s {used.mebibytes:6.0f} MiB", flush=True)
        many = Path(scratch, "20 × 15 s")
        plain = cost([sys.executable, __file__, "--plain", many, Path(scratch, "plain")]).seconds
    print(f"plain pool {plain:6.1f} s; jegal takes {results[many.name].seconds / plain:.2f}× that")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--plain"]:  # the baseline, which `main` runs as a command
        open_for_writing(Location.of(sys.argv[3]), PreprocessSettings())
        with Pool(2) as pool:
            pool.map(one_source, list_sources(sys.argv[2]), chunksize=1)
    else:
        main()
