"""Inputs of any length, as overlapping windows of which the middles are kept."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

_CHUNK_FRAMES = 250
_MAX_WORDS, _CONTEXT_WORDS = 80, 10  # well inside a text encoder's 512 tokens


def margin(window_frames: int) -> int:
    return window_frames // 5


def in_chunks(frames: np.ndarray | Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    remaining = iter(frames)
    while chunk := list(islice(remaining, _CHUNK_FRAMES)):
        yield np.stack(chunk)


def over_frame_windows(
    chunks: Iterable[np.ndarray], embed: Callable[[np.ndarray], np.ndarray], window_frames: int
) -> Iterator[np.ndarray]:
    """Stream `embed` over frames that arrive in chunks. The chunking does not change the result."""
    context, held, done = margin(window_frames), None, 0
    for chunk in chunks:
        held = chunk if held is None else np.concatenate([held, chunk])
        while len(held) > window_frames:
            yield embed(held[:window_frames])[done:-context]
            held, done = held[window_frames - 2 * context :], context
    if held is not None:
        yield embed(held)[done:]


def word_windows(spans: np.ndarray, window_frames: int) -> Iterator[tuple[slice, slice]]:
    """For words with `spans` [W, 2] in order: each window's words, and which of those to keep."""
    starts, stops = spans[:, 0], np.maximum.accumulate(spans[:, 1])
    context, word = margin(window_frames), 0
    while word < len(spans):
        first = max(word - _CONTEXT_WORDS, int(np.searchsorted(starts, starts[word] - context)))
        first = min(first, word)
        fitting = int(np.searchsorted(stops, starts[first] + window_frames, side="right"))
        stop = max(word + 1, min(fitting, first + _MAX_WORDS))
        kept = stop
        if stop < len(spans):
            inner = int(np.searchsorted(stops, stops[stop - 1] - context, side="right"))
            kept = max(word + 1, inner, stop - _CONTEXT_WORDS)
        yield slice(first, stop), slice(word - first, kept - first)
        word = kept
