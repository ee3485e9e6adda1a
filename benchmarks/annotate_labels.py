"""`jegal annotate --labels` with five minutes of labels, beside the rules and plain boosted trees.

    python benchmarks/annotate_labels.py LABELLED [--half development]

LABELLED holds zhubo/ and phases/. The labels are drawn from the 1st, 3rd and later odd files,
sorted by name, and all the others are scored. With --half development, the remaining odd files are.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import HistGradientBoostingClassifier

from jegal.annotation.labels import read_own_labels
from jegal.annotation.measures import frames_of
from jegal.annotation.observation import observe
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.metrics.agreement import Comparison, agreement, chance_agreement, flags_of
from jegal.recordings.recording import Recording, View
from jegal.recordings.sources import one_source
from jegal.storage import Location
from jegal.transcripts.word import Word

LABELLED_FRAMES = 5 * 60 * FRAME_RATE
DRAWS = {"zhubo": 5, "phases": 1}  # the odd files of phases are under five minutes in all


class Example:
    def __init__(self, file: Path) -> None:
        self.file, self.labels = file, file.parents[1] / "labels" / file.name
        ((_, wrists),) = observe(Recording(one_source(file), View()), None, False).tracks
        self.frames = len(wrists)
        gestures = read_own_labels(Location.of(self.labels), None, ()).gestures
        self.truth = list(map(frames_of, gestures))
        # The wrists' speed and distance from their median place, now and half a second each way.
        away = np.linalg.norm(wrists.place - np.median(wrists.place, axis=0), axis=2)
        plain = np.column_stack([wrists.speed.max(axis=1), away.max(axis=1)])
        means = np.hstack([uniform_filter1d(plain, span, axis=0) for span in (5, 13, 51)])
        rows = np.arange(self.frames)
        self.plain = np.hstack(
            [means.take(rows + lag, axis=0, mode="clip") for lag in (-12, 0, 12)]
        )


def draw(examples: list[Example], seed: int) -> dict[Example, int]:
    """How many frames are labelled: whole recordings, and the start of one more."""
    drawn, left = {}, LABELLED_FRAMES
    for index in np.random.default_rng(seed).permutation(len(examples)):
        if left:
            drawn[examples[index]] = frames = min(left, examples[index].frames)
            left -= frames
    return drawn


def annotate(examples: list[Example], *options: str) -> tuple[dict[Example, list[range]], dict]:
    command = [sys.executable, "-m", "jegal", "annotate", *(each.file for each in examples)]
    result = json.loads(subprocess.check_output([*command, *options, "--json"]))
    found = {str(each.file): [] for each in examples}
    for row in result["gestures"]:
        found[row["video"]].append(frames_of(Word("", row["start"], row["end"])))
    return {each: found[str(each.file)] for each in examples}, result.get("learning")


def learned(drawn: dict[Example, int], scored: list[Example]) -> tuple[dict, dict]:
    with tempfile.TemporaryDirectory() as folder:
        for each, frames in drawn.items():
            header, *rows = each.labels.read_text().splitlines()
            last = np.inf if frames == each.frames else frames / FRAME_RATE
            kept = [row for row in rows if float(row.split(",")[1]) <= last]
            Path(folder, each.file.name).write_text("\n".join([header, *kept]))
        return annotate([*drawn, *scored], f"--labels={folder}/{{name}}.csv")


def boosted(drawn: dict[Example, int], scored: list[Example]) -> dict[Example, list[range]]:
    trees = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(
        np.vstack([each.plain[:frames] for each, frames in drawn.items()]),
        np.concatenate([flags_of(each.truth, frames) for each, frames in drawn.items()]),
    )
    found = {each: uniform_filter1d(trees.predict_proba(each.plain)[:, 1], 9) for each in scored}
    return {each: [range(*run) for run in true_runs(found[each] > 0.5)] for each in scored}


def show(name: str, scored: list[Example], found: dict, score=agreement) -> None:
    kappa, f1, frames = score([Comparison(each.frames, each.truth, found[each]) for each in scored])
    error = (frames or np.nan) / FRAME_RATE
    print(f"  {name:14} kappa {kappa:.3f}  event F1 {f1:.2f}  boundary error {error:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--half", choices=["development", "held-out"], default="held-out")
    options = parser.parse_args()
    for name, draws in DRAWS.items():
        files = sorted((options.labelled / name / "keypoints").iterdir())
        development = list(map(Example, files[::2]))
        pool = list(map(Example, files[1::2])) if options.half == "held-out" else development
        by_rules, _ = annotate(pool)
        for seed in range(draws):
            drawn = draw(development, seed)
            if not (scored := [each for each in pool if each not in drawn]):
                continue
            found, report = learned(drawn, scored)
            minutes = sum(each.frames for each in scored) / FRAME_RATE / 60
            print(f"{name}, draw {seed}: {len(scored)} recordings, {minutes:.1f} min")
            print(f"  used: {report['used']}; its own report: {report['held_out']['learned']}")
            show("--labels", scored, found)
            show("boosted trees", scored, boosted(drawn, scored))
            show("rules", scored, by_rules)
            show("chance", scored, found, chance_agreement)


if __name__ == "__main__":
    main()
