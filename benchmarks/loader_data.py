"""The loader benchmarks' synthetic tracks, and their clock."""

import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np
import psutil

FRAMES, FEATURE_WIDTH, FEATURE_TRACKS, CROP_TRACKS = 750, 1024, 128, 4
SPANS = np.arange(0, 744, 8)[:, None] + [0, 8]  # three words a second
_SYLLABLES = ["a", "be", "con", "di", "er", "ing", "lo", "ment", "no", "pre", "sta", "the", "un"]


def track_row(number: int, crops: bytes | None = None) -> dict:
    """A stored track, whose words follow Zipf's law, among 30,000."""
    rng = np.random.default_rng(number)
    ranks = np.exp(rng.uniform(0, np.log(30_000), len(SPANS))).astype(int)
    texts = ["".join(_SYLLABLES[int(digit, 13)] for digit in np.base_repr(r, 13)) for r in ranks]
    return {
        **dict.fromkeys(("source", "video", "fingerprint"), str(number)),
        "start": 0.0,
        "end": FRAMES / 25,
        "words": [
            {"text": text, "start": first / 25, "end": stop / 25}
            for text, (first, stop) in zip(texts, SPANS.tolist(), strict=True)
        ],
        "has_audio": True,
        "motion_shape": [1],
        "motion": np.zeros(FRAMES, np.float32),
        "audio": rng.integers(-999, 999, FRAMES * 640, np.int16).tobytes(),
        "crops": crops,
    }


def features(number: int) -> np.ndarray:
    return np.random.default_rng(number).random((FRAMES, FEATURE_WIDTH), np.float32).astype("<f2")


def crop_frames() -> Iterator[np.ndarray]:
    """A swaying texture under a black bar, which compresses about as well as a talk's crops."""
    import cv2  # `make gpu` uses the rest of this file on a host without it

    texture = np.random.default_rng(0).integers(0, 256, (18, 32, 3), np.uint8)
    picture = cv2.resize(texture, (480, 270), interpolation=cv2.INTER_CUBIC)
    for frame in range(FRAMES):
        turn = cv2.getRotationMatrix2D((240, 270), 2 * np.sin(frame / 9), 1)
        swayed = cv2.warpAffine(picture, turn, (480, 270), borderMode=cv2.BORDER_REFLECT)
        swayed[:100] = 0
        yield swayed


def rates(clips_of_steps: Iterable[int], steps: int, warm_up: int = 1) -> dict[str, float]:
    """Clips a second, by the clock and by the CPU time of this process and its children."""
    remaining = iter(clips_of_steps)
    list(itertools.islice(remaining, warm_up))
    began, used = time.perf_counter(), _cpu_seconds()
    clips = sum(itertools.islice(remaining, steps))
    return {"wall": clips / (time.perf_counter() - began), "cpu": clips / (_cpu_seconds() - used)}


def _cpu_seconds() -> float:
    children = (child.cpu_times() for child in psutil.Process().children())
    return time.process_time() + sum(times.user + times.system for times in children)
