"""When a person's hands leave rest, and when they return: gesture units, by rules.

Lengths are in shoulder widths. The constants were chosen on half of the labelled recordings that
docs/figures.md describes. Each frame's result depends on the ten seconds on each side of it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d

from jegal.annotation.wrists import Wrists
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE

CONTEXT_FRAMES = 10 * FRAME_RATE
_NEARBY_FRAMES = 4 * FRAME_RATE  # on each side; what counts as slow or low depends on these

# A hand moves if it is faster than the tracker's jitter, and than a share of its nearby peak.
_JITTER_QUANTILE, _JITTERS = 0.2, 3.0
_PEAK_SHARE = 0.12
_SLOWEST, _ALWAYS_MOVING = 0.15, 0.8  # that threshold's bounds, in shoulder widths a second
# It then slows down to rest, which takes a while.
_SETTLING_SHARE, _MAX_SETTLING_FRAMES = 0.3, 20

# Rest is the lowest place at which a hand stays still.
_STILL_EXTENT, _STILL_FRAMES = 0.08, 9
_REST_QUANTILE, _REST_HEIGHTS = 0.1, 0.1
RAISED, _RAISED_SHARE, _SIDEWAYS_WEIGHT = 0.1, 0.15, 0.5
# A raised hand that stays still for longer has found a new rest, unless it is high.
_MAX_HOLD_FRAMES = 2 * FRAME_RATE
_HIGH, _MAX_HIGH_HOLD_FRAMES = 0.7, 5 * FRAME_RATE

# A movement is fidgeting if it is small, or modest and far smaller than the gestures around it.
_MIN_EXTENT, _SURE_EXTENT, _EXTENT_SHARE, _EXTENT_FRAMES = 0.2, 0.5, 0.3, 13
MIN_FRAMES = 5


class Activity(NamedTuple):
    """One value for each frame, of whichever hand does more."""

    speed: np.ndarray
    moving_from: np.ndarray  # the speed from which a hand counts as moving
    from_rest: np.ndarray  # the distance from rest
    above_rest: np.ndarray  # the same, leaving out how far a hand hangs below it
    extent: np.ndarray  # how far a hand ranges within half a second

    @classmethod
    def of(cls, wrists: Wrists) -> "Activity":
        speed = gaussian_filter1d(wrists.speed.max(axis=1), 1)
        jitter = _each_second(wrists, lambda rows: np.quantile(speed[rows], _JITTER_QUANTILE))
        threshold = np.maximum(_JITTERS * jitter, _PEAK_SHARE * _nearby_peak(speed))
        offsets = wrists.place - _rest(wrists)
        sideways, upwards = _SIDEWAYS_WEIGHT * offsets[..., 0], offsets[..., 1]
        return cls(
            speed,
            threshold.clip(_SLOWEST, _ALWAYS_MOVING),
            (np.hypot(sideways, upwards) * wrists.seen).max(axis=1),
            (np.hypot(sideways, upwards.clip(min=0)) * wrists.seen).max(axis=1),
            (_extent(wrists.place, _EXTENT_FRAMES) * wrists.seen).max(axis=1),
        )


def find_units(activity: Activity) -> np.ndarray:
    """bool [T]: the frames in which the hands are away from rest, holds included."""
    speed, threshold, _, height, extent = activity
    away = speed > threshold
    raised = height > np.maximum(RAISED, _RAISED_SHARE * _nearby_peak(height))
    for first, stop in true_runs(~away):
        high = height[first:stop].min() > _HIGH
        if stop - first <= (_MAX_HIGH_HOLD_FRAMES if high else _MAX_HOLD_FRAMES):
            away[first:stop] = raised[first:stop]
    units = np.zeros(len(away), bool)
    settling = speed > _SETTLING_SHARE * threshold
    largest = maximum_filter1d(extent, 2 * CONTEXT_FRAMES + 1)
    needed = (_EXTENT_SHARE * largest).clip(_MIN_EXTENT, _SURE_EXTENT)
    for first, stop in true_runs(away):
        if stop - first >= MIN_FRAMES and extent[first:stop].max() > needed[first:stop].max():
            units[first : stop + settling[stop:][:_MAX_SETTLING_FRAMES].cumprod().sum()] = True
    return units


def _rest(wrists: Wrists) -> np.ndarray:
    """Each hand's resting place around each frame, [T, 2, 2]."""
    still = _extent(wrists.place, _STILL_FRAMES) < _STILL_EXTENT

    def lowest(side: int, rows: slice) -> np.ndarray:
        places, resting = wrists.place[rows, side], still[rows, side]
        places = places[resting] if resting.sum() > 3 else places
        height = np.quantile(places[:, 1], _REST_QUANTILE) + _REST_HEIGHTS
        return places[places[:, 1] <= height].mean(axis=0)

    return _each_second(wrists, lambda rows: np.stack([lowest(0, rows), lowest(1, rows)]))


def _each_second(wrists: Wrists, measure: Callable[[slice], np.ndarray]) -> np.ndarray:
    """`measure` of the rows around each frame, taken once for each second of the file."""
    seconds = (wrists.first + np.arange(len(wrists))) // FRAME_RATE
    middles = np.arange(seconds[0], seconds[-1] + 1) * FRAME_RATE + FRAME_RATE // 2 - wrists.first
    values = [measure(slice(max(0, row - CONTEXT_FRAMES), row + CONTEXT_FRAMES)) for row in middles]
    return np.array(values)[seconds - seconds[0]]


def _nearby_peak(values: np.ndarray) -> np.ndarray:
    return maximum_filter1d(values, 2 * _NEARBY_FRAMES + 1)


def _extent(place: np.ndarray, frames: int) -> np.ndarray:
    """[T, 2]: the diagonal of the box that each hand stays in around each frame."""
    sides = maximum_filter1d(place, frames, axis=0) - minimum_filter1d(place, frames, axis=0)
    return np.linalg.norm(sides, axis=2)
