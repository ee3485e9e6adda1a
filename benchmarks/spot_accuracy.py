"""Spotting against planted gestures, on synthetic speakers that nothing was chosen on.

python benchmarks/spot_accuracy.py MODEL [SEED]

MODEL is the demo's. The baseline never sees the video: it calls each word of the demo's gesture
vocabulary gestured, over the time that it is spoken and 0.2 s on each side. The rules were
chosen with SEED 500, and the threshold is the model's own.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import jegal
from jegal import spot
from jegal.recordings.synthetic import GESTURED

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.spotting.conversations import conversation, tally

RECORDINGS, FRAMES = 3, 7500
CASES = {"one person": (1, 0), "half are decoys": (1, 0.5), "two people": (2, 0), "four": (4, 0)}


def blind(word: jegal.Word) -> dict:
    verdict = "gestured" if word.text in GESTURED else "not gestured"
    times = {"gesture_start": word.start - 0.2, "gesture_end": word.end + 0.2}
    return {"text": word.text, "verdict": verdict, "person": "person 1", **times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("seed", type=int, nargs="?", default=9000)
    given = parser.parse_args()
    model, seed = jegal.load(given.model), given.seed
    print("case             gestures  precision  recall    F1  blind F1  speaker: wrong  unknown")
    for case, (name, (people, decoys)) in enumerate(CASES.items()):
        seen, guessed, attributed = np.zeros(3), np.zeros(3), []
        for number in range(RECORDINGS):
            truth = conversation([seed, case, number], FRAMES, people, decoys)
            with tempfile.TemporaryDirectory() as folder:
                rows = spot(model, truth.save(Path(folder, "talk.npy"))).rows()
            seen += tally(truth, rows)
            guessed += tally(truth, list(map(blind, truth.words)))
            pairs = zip(rows, truth.speakers, strict=True)
            attributed += [
                (row["person"] not in (None, who), not row["person"]) for row, who in pairs
            ]
        right, found, planted = seen
        print(
            f"{name:16} {planted:8.0f} {right / found:10.2f} {right / planted:7.2f} "
            f"{2 * right / (found + planted):5.2f} {2 * guessed[0] / guessed[1:].sum():9.2f}",
            "{:15.1%} {:8.1%}".format(*np.mean(attributed, axis=0)),
            flush=True,
        )


if __name__ == "__main__":
    main()
