"""Clips of one track at a time, cut at word boundaries. Training cuts many at once in epochs.py."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jegal.corpus.track import Track


class Clip(NamedTuple):
    track: Track
    first: int  # frames of the track, half open
    stop: int
    words: slice
    text: bool = True
    audio: bool = True
    visual: bool = True

    @property
    def frames(self) -> int:
        return self.stop - self.first


def draw_clips(
    track: Track, rng: np.random.Generator, shortest: int, longest: int
) -> Iterator[Clip]:
    """Consecutive clips of random lengths. A track without word times is one whole clip."""
    if not track.timed:
        yield Clip(track, 0, track.frames, slice(None))
        return
    starts, stops = track.spans[:, 0], np.maximum.accumulate(track.spans[:, 1])
    word = 0
    while word < len(starts):
        first = int(starts[word])
        aim = int(rng.integers(shortest, longest + 1))
        long_enough, near_aim = np.searchsorted(stops, [first + shortest, first + aim + 1])
        last = int(max(long_enough, near_aim - 1, word))
        if last == len(stops) or stops[last] - first > longest:
            word += 1
            continue
        yield Clip(track, first, int(stops[last]), slice(word, last + 1))
        word = last + 1


def equal_clips(track: Track, frames: int) -> Iterator[Clip]:
    """Consecutive clips of exactly `frames`, each from a word's start, with its whole words."""
    if not track.timed:
        return
    starts, stops = track.spans[:, 0], np.maximum.accumulate(track.spans[:, 1])
    word = 0
    while word < len(starts) and starts[word] + frames <= track.frames:
        first = int(starts[word])
        end = int(np.searchsorted(stops, first + frames, side="right"))
        if end - word < 2:  # spotting is trivial with a single word
            word += 1
            continue
        yield Clip(track, first, first + frames, slice(word, end))
        word = int(np.searchsorted(starts, first + frames))
