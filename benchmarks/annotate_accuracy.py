"""`jegal annotate` against people's labels, beside a simple rule.

    python benchmarks/annotate_accuracy.py LABELLED [--half development]

LABELLED holds zhubo/, phases/, lab/, beats/ and beats_truth.csv. Of each set's files, sorted by
name, the 1st, 3rd and so on chose the rules' constants, and the others are held out.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.metrics import cohen_kappa_score

from jegal.annotation.annotate import find_all
from jegal.annotation.observation import observe
from jegal.media.clock import FRAME_RATE
from jegal.recordings.recording import Recording, View
from jegal.recordings.sources import one_source
from jegal.transcripts.labels import read_labels

SETS = {"zhubo": "keypoints", "phases": "keypoints", "lab": "videos"}
APEX_SECONDS = 0.1
VIEW = View(hands=False, stride=2)  # as `jegal annotate` tracks


def marked(spans, frames: int) -> np.ndarray:
    times = (np.arange(frames) + 0.5) / FRAME_RATE
    flags = np.zeros(frames, bool)
    for start, end in spans:
        flags |= (start <= times) & (times < end)
    return flags


def simple_rule(seen, speed: float, distance: float) -> np.ndarray:
    """A wrist is fast, or far from its median place."""
    flags = np.zeros(seen.frames.stop, bool)
    for _, wrists in seen.tracks:
        away = np.linalg.norm(wrists.place - np.median(wrists.place, axis=0), axis=2).max(axis=1)
        fast = uniform_filter1d(wrists.speed.max(axis=1), FRAME_RATE // 2)
        flags[wrists.first : wrists.first + len(wrists)] |= (fast > speed) | (away > distance)
    return flags


def kappa(truths, guesses) -> str:
    """With a 95% interval from resampling the recordings."""
    tables = np.array(
        [np.bincount(2 * t + g, minlength=4) for t, g in zip(truths, guesses, strict=True)]
    )
    draws = np.random.default_rng(0).integers(len(tables), size=(500, len(tables)))
    cells = ([0, 0, 1, 1], [0, 1, 0, 1])
    low, high = np.quantile(
        [cohen_kappa_score(*cells, sample_weight=tables[draw].sum(0)) for draw in draws],
        [0.025, 0.975],
    )
    return f"{cohen_kappa_score(*cells, sample_weight=tables.sum(0)):.2f} ({low:.2f} to {high:.2f})"


def read_set(root: Path, name: str):
    for file in sorted((root / name / SETS[name]).iterdir()):
        seen = observe(Recording(one_source(file), VIEW), None, False)
        labels = read_labels(root / name / "labels" / f"{file.stem}.csv")
        yield seen, labels, marked((label[1:] for label in labels), seen.frames.stop)


def best_simple_rule(sets) -> tuple[float, float]:
    """One pair of thresholds for all sets, chosen on the development half."""

    def mean_kappa(thresholds) -> float:
        return np.mean([
            cohen_kappa_score(
                np.concatenate([truth for *_, truth in each[::2]]),
                np.concatenate([simple_rule(seen, *thresholds) for seen, *_ in each[::2]]),
            )
            for each in sets.values()
        ])  # fmt: skip

    grid = [(s, d) for s in (0.2, 0.3, 0.4, 0.6, 0.8) for d in (0.2, 0.4, 0.8, np.inf)]
    return max(grid, key=mean_kappa)


def score_beats(root: Path, half: int) -> None:
    with (root / "beats_truth.csv").open() as file:
        beats = [row for row in csv.DictReader(file) if row["gesture"] == "True"][half::2]
    right, pitch_errors = 0, []
    for row in beats:
        source = one_source(root / "beats" / f"{row['trial']}.csv")
        found = find_all(observe(Recording(source), None, False)).gestures
        # The trial's fastest gesture, so that the true time plays no part in choosing one.
        if beat := max(found, key=lambda gesture: gesture.peak_speed, default=None):
            near = abs(beat.apex - float(row["apex"])) <= APEX_SECONDS
            right += near and beat.hand == row["hand"]
            pitch_errors.append(abs((beat.pitch_peak or np.inf) - float(row["stress"])))
    print(f"beats: hand and apex right in {right} of {len(beats)}; the pitch peak is a median")
    print(f"  {1000 * np.median(pitch_errors):.0f} ms from the study's time of the stress")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--half", choices=["development", "held-out"], default="held-out")
    options = parser.parse_args()
    half = int(options.half == "held-out")
    sets = {name: list(read_set(options.labelled, name)) for name in SETS}
    thresholds = best_simple_rule(sets)
    for name, recordings in sets.items():
        seen, labels, truths = zip(*recordings[half::2], strict=True)
        found = [find_all(each).gestures for each in seen]
        sizes = list(map(len, truths))
        ours = [
            marked(((g.start, g.end) for g in gs), n) for gs, n in zip(found, sizes, strict=True)
        ]
        simple = [simple_rule(each, *thresholds) for each in seen]
        print(
            f"{name}, {len(seen)} recordings: {kappa(truths, ours)}; rule {kappa(truths, simple)}"
        )
        if name == "phases":
            truths = [
                marked((x[1:] for x in own if x.text == "stroke"), size)
                for own, size in zip(labels, sizes, strict=True)
            ]
            strokes = [
                marked(((g.stroke_start, g.stroke_end) for g in gs), size)
                for gs, size in zip(found, sizes, strict=True)
            ]
            print(f"  strokes: {kappa(truths, strokes)}; rule {kappa(truths, simple)}")
    score_beats(options.labelled, half)


if __name__ == "__main__":
    main()
