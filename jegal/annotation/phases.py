"""Divide gesture units into gestures, and find each one's stroke, apex, holds and hand.

Within a unit the hands may sink towards rest and rise again, and each such excursion is looked at
alone. The way up is its preparation, the way down its retraction, and what lies between is the
stroke. A hold there separates two strokes, and so two gestures.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import grey_closing

from jegal.annotation.units import RAISED, Activity, find_units
from jegal.annotation.wrists import Wrists
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.media.peaks import prominent_peaks

Hand = Literal["left", "right", "both"]

_REPEAT_FRAMES = 21  # a hand that is back up this soon repeats its stroke, in one excursion
_SINKING_SHARE = 0.25  # of a unit's reach: sinking this far separates two excursions
# The stroke lies where the distance from rest is near this quantile of the excursion's.
_PLATEAU_QUANTILE, _PLATEAU_SHARE = 0.75, 0.9
_MIN_HOLD_FRAMES = 10
_MIN_STROKE_PATH = 0.6  # in shoulder widths; less movement beside a hold is part of the hold
_DIP_SHARE = 0.15  # of the peak speed: a dip this deep separates two submovements
_BOTH_SHARE = 0.5  # both hands gesture if the smaller extent is this share of the larger


class Phases(NamedTuple):
    """One gesture, in frames of the file."""

    frames: range
    stroke: range
    apex: int  # the frame on which the stroke's fastest movement ends
    hand: Hand
    holds: tuple[range, ...]


def find_gestures(wrists: Wrists) -> list[Phases]:
    """In order of time."""
    activity = Activity.of(wrists)
    runs = true_runs(find_units(activity))
    return [each for run in runs for each in phases_of(wrists, activity, range(*run))]


def phases_of(wrists: Wrists, activity: Activity, unit: range, split: bool = True) -> list[Phases]:
    """The gestures in the rows `unit`. Without `split` it is one, with its fastest stroke."""
    found: list[tuple[int, range]] = []
    for excursion in _excursions(activity, unit):
        strokes = _strokes(wrists, activity, excursion)
        found += zip([excursion.start, *(s.start for s in strokes[1:])], strokes, strict=True)
    if not split:
        found = [(unit.start, max((s for _, s in found), key=lambda s: activity.speed[s].max()))]
    spans = [range(*span) for span in pairwise([*(first for first, _ in found), unit.stop])]
    raised = [hold for hold in _holds(activity, unit) if activity.above_rest[hold].min() > RAISED]
    return [
        Phases(
            _in_file(wrists, rows),
            _in_file(wrists, stroke),
            wrists.first + _apex(wrists, stroke),
            _hand_of(wrists, rows),
            tuple(_in_file(wrists, hold) for hold in raised if hold[len(hold) // 2] in rows),
        )
        for rows, (_, stroke) in zip(spans, found, strict=True)
    ]


def _hand_of(wrists: Wrists, rows: range) -> Hand:
    left, right = extents(wrists, rows)
    if min(left, right) >= _BOTH_SHARE * max(left, right):
        return "both"
    return "left" if left > right else "right"


def extents(wrists: Wrists, rows: range) -> np.ndarray:
    """For each hand, the diagonal of the box that it stays in."""
    return np.linalg.norm(np.ptp(wrists.place[rows], axis=0), axis=1)


def submovements(wrists: Wrists, rows: range) -> list[range]:
    """`rows`, cut wherever the busier hand's speed dips. A dip is the last row of its part."""
    speed = wrists.speed[rows, extents(wrists, rows).argmax()]
    dips = prominent_peaks(-speed, _DIP_SHARE * speed.max() + 1e-9) + rows.start + 1
    return [range(*part) for part in pairwise([rows.start, *dips.tolist(), rows.stop])]


def _excursions(activity: Activity, unit: range) -> list[range]:
    distance = activity.from_rest[unit]
    outline = grey_closing(distance, _REPEAT_FRAMES)
    lows = prominent_peaks(-outline, _SINKING_SHARE * distance.max() + 1e-9).tolist()
    return [unit[first:stop] for first, stop in pairwise([0, *lows, len(unit)])]


def _strokes(wrists: Wrists, activity: Activity, excursion: range) -> list[range]:
    distance = activity.from_rest[excursion]
    plateau = np.quantile(distance, _PLATEAU_QUANTILE)
    first, from_end = (
        int(np.argmax(side >= min(plateau, side[0] + _PLATEAU_SHARE * (plateau - side[0]))))
        for side in (distance, distance[::-1])
    )
    core = excursion[first : len(excursion) - from_end]
    if len(core) < _MIN_HOLD_FRAMES:  # the hand only goes out and comes back
        arrival = submovements(wrists, range(excursion.start, core.start + 1))[-1]
        return [range(arrival.start, excursion.start + int(distance.argmax()) + 1)]
    held = np.zeros(len(core), bool)
    for hold in _holds(activity, core):
        held[hold.start - core.start : hold.stop - core.start] = True
    moves = [core[first:stop] for first, stop in true_runs(~held)]
    strokes = [m for m in moves if activity.speed[m].sum() / FRAME_RATE >= _MIN_STROKE_PATH]
    # If the wrist hardly moves, the stroke is a held shape or a movement of the fingers.
    return [_without_return(wrists, stroke) for stroke in strokes] or [core]


def _without_return(wrists: Wrists, stroke: range) -> range:
    """Of one movement out and back, as in a beat, only the way out is the stroke."""
    place = wrists.place[stroke, extents(wrists, stroke).argmax()]
    reach = np.linalg.norm(place - place[0], axis=1)
    once = len(true_runs(reach > reach.max() / 2)) == 1 and reach[-1] < reach.max() / 3
    return stroke[: int(reach.argmax()) + 1] if once else stroke


def _holds(activity: Activity, rows: range) -> list[range]:
    still = true_runs(activity.speed[rows] < activity.moving_from[rows])
    return [rows[first:stop] for first, stop in still if stop - first >= _MIN_HOLD_FRAMES]


def _apex(wrists: Wrists, stroke: range) -> int:
    speed = wrists.speed[:, extents(wrists, stroke).argmax()]
    fastest = max(submovements(wrists, stroke), key=lambda part: speed[part].max())
    # A movement that fades into a hold ends where it has almost stopped.
    peak = fastest.start + int(speed[fastest].argmax())
    stopped = np.flatnonzero(speed[peak : fastest.stop] < _DIP_SHARE * speed[peak])
    return peak + int(stopped[0]) if len(stopped) else fastest[-1]


def _in_file(wrists: Wrists, rows: range) -> range:
    return range(wrists.first + rows.start, wrists.first + rows.stop)
