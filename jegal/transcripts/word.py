"""A spoken word and its place in time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jegal.media.clock import FRAME_RATE


class Word(NamedTuple):
    """Times are seconds from the start of the file."""

    text: str
    start: float
    end: float


def word_spans(words: Sequence[Word], first: int = 0, frames: int | None = None) -> np.ndarray:
    """Half-open spans [W, 2] counted from frame `first`: at least a frame, inside the clip."""
    return frame_spans(np.array([word[1:] for word in words]).reshape(-1, 2), first, frames)


def frame_spans(
    seconds: np.ndarray, first: int | np.ndarray, frames: int | np.ndarray | None
) -> np.ndarray:
    """`word_spans` of starts and ends [W, 2]. A word includes the frame that it ends on."""
    last = None if frames is None else frames - 1
    both = (np.round(seconds * FRAME_RATE).astype(np.int64) - first).clip(0, last)
    return np.stack([both[:, 0], both.max(1) + 1], axis=1)
