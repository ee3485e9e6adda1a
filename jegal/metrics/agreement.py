"""How well two annotations of the same recordings agree."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

_MIN_OVERLAP = 0.5  # intersection over union, from which two events are the same
_SHIFTS = np.linspace(0.1, 0.9, 9)  # as shares of a stretch


class Comparison(NamedTuple):
    """The events that two annotators mark in one stretch, in frames from its start."""

    frames: int
    truth: Sequence[range]
    guess: Sequence[range]


class Agreement(NamedTuple):
    kappa: float  # Cohen's, over frames
    event_f1: float
    boundary_frames: float | None  # the mean error of matched events' starts and ends


def agreement(comparisons: Sequence[Comparison]) -> Agreement:
    """Pooled over the stretches."""
    truth = np.concatenate([flags_of(each.truth, each.frames) for each in comparisons])
    guess = np.concatenate([flags_of(each.guess, each.frames) for each in comparisons])
    pairs = [pair for each in comparisons for pair in match_events(each.truth, each.guess)]
    events = sum(len(each.truth) + len(each.guess) for each in comparisons)
    errors = [(abs(a.start - b.start) + abs(a.stop - b.stop)) / 2 for a, b in pairs]
    boundary = float(np.mean(errors)) if errors else None
    return Agreement(kappa(truth, guess), 2 * len(pairs) / max(events, 1), boundary)


def chance_agreement(comparisons: Sequence[Comparison]) -> Agreement:
    """With the truth shifted in time, which keeps its share of frames and its events' lengths."""
    return agreement([
        each._replace(truth=_shifted(each.truth, round(share * each.frames), each.frames))
        for share in _SHIFTS
        for each in comparisons
    ])  # fmt: skip


def kappa(truth: np.ndarray, guess: np.ndarray) -> float:
    """Of two bool arrays. It is 0 if both are constant."""
    expected = truth.mean() * guess.mean() + (1 - truth.mean()) * (1 - guess.mean())
    return float(((truth == guess).mean() - expected) / (1 - expected)) if expected < 1 else 0.0


def match_events(truth: Sequence[range], guess: Sequence[range]) -> list[tuple[range, range]]:
    """One to one, and the pairs that overlap most first."""
    guess = sorted(guess, key=lambda event: event.start)
    starts, reach = [e.start for e in guess], list(accumulate((e.stop for e in guess), max))
    candidates = [
        (_overlap(event, guess[other]), own, other)
        for own, event in enumerate(truth)
        for other in range(bisect_right(reach, event.start), bisect_left(starts, event.stop))
    ]
    matched: dict[int, int] = {}
    taken = set()
    for overlap, own, other in sorted(candidates, reverse=True):
        if overlap >= _MIN_OVERLAP and own not in matched and other not in taken:
            matched[own] = other
            taken.add(other)
    return [(truth[own], guess[other]) for own, other in sorted(matched.items())]


def flags_of(events: Sequence[range], frames: int) -> np.ndarray:
    """bool [frames]: those that lie in an event."""
    flags = np.zeros(frames, bool)
    for event in events:
        flags[max(event.start, 0) : max(event.stop, 0)] = True
    return flags


def _overlap(one: range, other: range) -> float:
    shared = min(one.stop, other.stop) - max(one.start, other.start)
    return shared / (max(one.stop, other.stop) - min(one.start, other.start))


def _shifted(events: Sequence[range], by: int, frames: int) -> list[range]:
    """What passes the end comes back at the start."""
    parts = (
        range(max(event.start + shift, 0), min(event.stop + shift, frames))
        for event in events
        for shift in (by, by - frames)
    )
    return [part for part in parts if part]
