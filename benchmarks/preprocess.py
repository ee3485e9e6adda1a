"""What Ray adds to preprocessing, and how it grows with the length and the number of files.

python benchmarks/preprocess.py CLIP

The clip is repeated to each length and given word times, so that speech is left aside. The
baseline runs the same stages in a plain pool of two processes.
"""

import argparse
import os
import sys
import tempfile
from functools import cache
from multiprocessing import Pool
from pathlib import Path

from embed_length import timed_words
from processes import JEGAL, measure, repeat_video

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

INPUTS = {"2 × 30 s": (2, 30), "20 × 30 s": (20, 30), "2 × 300 s": (2, 300)}


@cache
def stages() -> Stages:
    return Stages(Location.of(sys.argv[3]), PreprocessSettings())


def one_source(source: Source) -> None:
    probe = probe_for_corpus(source, PreprocessSettings(), MEDIAPIPE)
    stages().find_tracks(Group.of(plan_parts(source, identify(source).source, probe)))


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
                timed_words(folder / f"{number}.mp4", seconds)
            results[name] = measure([JEGAL, "preprocess", folder, "--out", f"{folder} corpus"])
            growth = [
                now / before for now, before in zip(results[name], results["2 × 30 s"], strict=True)
            ]
            print(
                "{:10} {:6.1f} s {:6.0f} MiB: {:.2f}× and {:.2f}×".format(
                    name, *results[name], *growth
                ),
                flush=True,
            )
        many = Path(scratch, "20 × 30 s")
        plain, _ = measure([sys.executable, __file__, "--plain", many, Path(scratch, "plain")])
    print(f"plain pool {plain:6.1f} s: Ray adds {100 * (results['20 × 30 s'][0] / plain - 1):.0f}%")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--plain"]:  # the baseline, which `main` runs as a command
        open_for_writing(Location.of(sys.argv[3]), PreprocessSettings())
        with Pool(2) as pool:
            pool.map(one_source, list_sources(sys.argv[2]), chunksize=1)
    else:
        main()
