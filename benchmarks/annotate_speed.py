"""What `jegal annotate` costs: beside tracking alone, and for an hour of keypoints.

    python benchmarks/annotate_speed.py VIDEO... [--baseline 'PYTHON SCRIPT']

Each figure is of a whole process, imports included. --baseline is another tool's command, which is
given a folder of the same videos and an empty folder for its results.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.annotation.movers import story

ANNOTATE = [sys.executable, "-m", "jegal", "annotate"]
TRACK = """
import sys
from pathlib import Path
from jegal.tracking.tracker import PersonTracker
tracker = PersonTracker(hands=False, stride=2)
for video in sorted(Path(sys.argv[1]).iterdir()):
    tracker.track(video)
"""


def cost(command: list, **environment: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), env=os.environ | environment, **quiet)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def show(name: str, figures: tuple[float, float, float]) -> None:
    print("{:34} {:7.1f} s wall {:7.1f} s CPU {:6.0f} MiB".format(name, *figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="*")
    parser.add_argument("--baseline")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        out = ["--out", scratch / "gestures.csv"]
        for minutes in (6, 60):
            np.save(scratch / "long.npy", story(minutes * 1500, 0)[0])
            show(
                f"{minutes} min of synthetic keypoints",
                cost([*ANNOTATE, scratch / "long.npy", *out]),
            )
        if not options.videos:
            return
        (videos := scratch / "videos").mkdir()
        for video in options.videos:
            shutil.copy(video, videos)
        show("tracking alone, one core", cost([sys.executable, "-c", TRACK, videos]))
        show("annotate, one core", cost([*ANNOTATE, videos, *out], JEGAL_EXECUTOR="process"))
        show("annotate", cost([*ANNOTATE, videos, *out]))
        if options.baseline:
            (results := scratch / "baseline").mkdir()
            show("baseline", cost([*shlex.split(options.baseline), videos, results]))


if __name__ == "__main__":
    main()
