"""How often `jegal speaker` is right in synthetic meetings, beside guesses that use no model.

python benchmarks/speaker.py MODEL [--seeds 300 301 302] [--minutes 5] [--people 2 3 4]

The rules were chosen on seeds below 300. A speech frame is one inside a word, and for a speaker out
of view the right answer is "unknown". The last column hears another meeting's sound, so that any
person it names is a mistake.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from jegal import who_speaks
from jegal.keypoints.activity import gesture_speed
from jegal.media.clock import FRAME_RATE

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.diarisation.meetings import Meeting, by_frame, in_speech, meeting

COLUMNS = (
    "people",
    "speech right",
    "(worst meeting)",
    "wrong person",
    "in view right",
    "out of view right",
    "silence right",
    "whoever moves most",
    "named on other sound",
)


def whoever_moves(keypoints: np.ndarray) -> np.ndarray:
    speeds = np.stack([gesture_speed(person) for person in keypoints.swapaxes(0, 1)])
    busiest = uniform_filter1d(speeds, 4 * FRAME_RATE, axis=1).argmax(0)
    return np.char.add("person ", (busiest + 1).astype(str))


def answers(model: str, held: Meeting) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        return by_frame(who_speaks(model, held.save(Path(folder, "meeting.npy"))).turns)


def scores(model: str, meetings: list[Meeting]) -> list[float]:
    said = [answers(model, held) for held in meetings]
    worst = min(
        (s == m.truth)[in_speech(m.truth)].mean() for s, m in zip(said, meetings, strict=True)
    )
    truth, answer = np.concatenate([held.truth for held in meetings]), np.concatenate(said)
    speech, right = in_speech(truth), answer == truth
    blind = np.concatenate([whoever_moves(held.keypoints) for held in meetings]) == truth
    sound = np.resize(meetings[-1].audio, len(meetings[0].audio))
    other = answers(model, meetings[0]._replace(audio=sound))
    return [
        right[speech].mean(),
        worst,
        (~right & np.char.startswith(answer, "person"))[speech].mean(),
        right[speech & (truth != "unknown")].mean(),
        right[truth == "unknown"].mean(),
        right[truth == "nobody"].mean(),
        blind[speech].mean(),
        np.char.startswith(other[other != "nobody"], "person").mean(),
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--seeds", type=int, nargs="+", default=[300, 301, 302])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--people", type=int, nargs="+", default=[2, 3, 4])
    options = parser.parse_args()
    frames = round(options.minutes * 60 * FRAME_RATE)
    print(" | ".join(COLUMNS))
    for people in options.people:
        found = scores(options.model, [meeting(seed, frames, people) for seed in options.seeds])
        print(" | ".join([str(people), *(f"{share:.1%}" for share in found)]), flush=True)


if __name__ == "__main__":
    main()
