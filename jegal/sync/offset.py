"""How far a recording's sound is from its picture, judged by the gestures alone."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
from scipy import special

from jegal.errors import JegalError
from jegal.inference.gestures import in_view
from jegal.inference.synchrony import Synchrony, agreement
from jegal.keypoints import skeleton
from jegal.keypoints.arrays import check_motion, finite_motion, read_motion
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.recordings.speech import read_samples
from jegal.storage import Location

REACH_FRAMES = 50
MAX_REACH_FRAMES = 750
SURE = 0.99
_ENOUGH_FRAMES = 120 * FRAME_RATE  # of a person in view; more would only take longer
_FEWEST_FRAMES = 2 * FRAME_RATE
_NULL_FRAMES = 200  # shifts beyond the search, which show how high chance reaches
_PEAK_FRAMES = 10  # a true peak's own slopes

Stretch = tuple[int, np.ndarray]  # the first frame, and `Synchrony.moving` from there


@dataclass(frozen=True, kw_only=True)
class Offset:
    frames: int | None  # positive if the sound is late; None for "cannot tell"
    confidence: float  # 1 − the chance that unrelated sound would agree as well somewhere
    searched_frames: int  # to each side; less than asked for in a short clip
    watched_frames: int

    @property
    def seconds(self) -> float | None:
        return None if self.frames is None else self.frames / FRAME_RATE


def find_offset(
    synchrony: Synchrony,
    video: str | Path | np.ndarray,
    audio: str | Path | np.ndarray | None = None,
    reach_frames: int = REACH_FRAMES,
) -> Offset:
    """`video` is a file, or keypoints as an array or `.npy`. `audio` replaces its sound."""
    if not 1 <= reach_frames <= MAX_REACH_FRAMES:
        raise JegalError(f"the search reaches 1 to {MAX_REACH_FRAMES} frames, not {reach_frames}")
    if not isinstance(video, np.ndarray) and Path(video).suffix.lower() == ".npy":
        video = read_motion(Location.of(video).as_file())
    if audio is None and isinstance(video, np.ndarray):
        raise JegalError("keypoints have no sound: give it as `audio`")
    sound = video if audio is None else audio
    with ExitStack() as stack:
        if isinstance(video, np.ndarray):
            check_motion(video, "the array")
            stretches = list(_given(synchrony, video))
        else:
            path = stack.enter_context(Location.of(video).as_file().local_copy())
            read_samples(sound, stop=1)  # a silent film is refused before it is watched
            stretches = list(_watched(synchrony, path))
    if not stretches:
        raise JegalError("no person was found in the video")
    stop = stretches[-1][0] + len(stretches[-1][1]) + reach_frames + _NULL_FRAMES
    samples = read_samples(sound, stop)[: stop * SAMPLES_PER_FRAME]
    if not len(samples):
        raise JegalError("the sound is empty")
    return best_offset(stretches, synchrony.encode_audio(samples), reach_frames)


def best_offset(stretches: Iterable[Stretch], sounding: np.ndarray, reach_frames: int) -> Offset:
    stretches = list(stretches)
    watched = sum(len(moving) for _, moving in stretches)
    usable = min(watched, len(sounding))
    reach = min(reach_frames, usable // 4)
    facts = {"searched_frames": reach, "watched_frames": watched}
    if usable < _FEWEST_FRAMES:
        return Offset(frames=None, confidence=0.0, **facts)
    furthest = min(reach + _NULL_FRAMES, 3 * usable // 4)
    shifts = np.arange(-furthest, furthest + 1)
    scores = np.ma.masked_invalid(
        np.concatenate([agreement(m, sounding, shifts.tolist(), first) for first, m in stretches])
    )
    # A sum over fewer frames varies less, so each shift is scaled by its own count.
    sums = (scores - scores.mean(1)[:, None]).sum(0).filled(0)
    curve = sums / np.sqrt(scores.count(0).clip(min=1))
    peak = int(np.where(abs(shifts) <= reach, curve, -np.inf).argmax())
    null = curve[abs(shifts - shifts[peak]) > _PEAK_FRAMES]
    confidence = _confidence(curve[peak], null, 2 * reach + 1)
    if curve.max() > curve[peak]:  # the best fit lies outside the search
        confidence = 0.0
    frames = int(shifts[peak]) if confidence >= SURE else None
    return Offset(frames=frames, confidence=confidence, **facts)


def _confidence(peak: float, null: np.ndarray, searched: int) -> float:
    """The chance that a curve like `null` stays under `peak` for `searched` shifts."""
    # Still hands, or silence, leave nothing but rounding.
    deviation = max(null.std(), 1e-2)
    pace = max(np.diff(null).std() / deviation, 0.1)  # the share of shifts that count as new
    height, freedom = (peak - null.mean()) / deviation, len(null) * pace / 2
    # Rice's rate of upward crossings, for a deviation that is itself an estimate.
    rate = pace / (2 * np.pi) * (1 + height**2 / freedom) ** ((1 - freedom) / 2)
    return float(special.stdtr(freedom, height) * np.exp(-searched * rate))


def _given(synchrony: Synchrony, motion: np.ndarray) -> Iterator[Stretch]:
    """A tracker's short lapses stay inside a stretch. A whole second with nobody ends it."""
    synchrony.check_frames(motion)
    seconds = range(0, len(motion), FRAME_RATE)
    seen = (first for first in seconds if in_view(motion[first : first + FRAME_RATE]).any())
    numbered = enumerate(islice(seen, _ENOUGH_FRAMES // FRAME_RATE))
    for _, run in groupby(numbered, key=lambda pair: pair[1] - pair[0] * FRAME_RATE):
        firsts = [first for _, first in run]
        frames = finite_motion(motion[firsts[0] : firsts[-1] + FRAME_RATE], "the array")
        yield firsts[0], synchrony.encode_motion(frames)


def _watched(synchrony: Synchrony, path: Path) -> Iterator[Stretch]:
    from jegal.inference.watching import watch
    from jegal.tracking.tracker import PersonTracker  # arrays need no vision libraries

    if not synchrony.reads_crops and synchrony.frame_shape != (skeleton.POINTS, 3):
        raise JegalError("this model was trained on its user's own keypoints: give a .npy file")
    numbered = enumerate(watch(path, PersonTracker(synchrony.hands), synchrony.reads_crops))
    seen = ((number, run, frame) for number, (run, frame) in numbered if run.visible)
    for _, rows in groupby(islice(seen, _ENOUGH_FRAMES), key=lambda row: row[1]):
        yield _stretch(synchrony, rows)


def _stretch(synchrony: Synchrony, rows: Iterator[tuple[int, object, np.ndarray]]) -> Stretch:
    first, _, frame = next(rows)
    return first, synchrony.encode_motion(chain([frame], (frame for _, _, frame in rows)))
