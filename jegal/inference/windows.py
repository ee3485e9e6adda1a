"""Embed long inputs in overlapping windows, and keep the middle of each window."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

_CHUNK_FRAMES = 250
_MAX_CONTEXT_WORDS = 10


def margin(window_frames: int) -> int:
    return window_frames // 5


def in_chunks(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    remaining = iter(frames)
    while chunk := list(islice(remaining, _CHUNK_FRAMES)):
        yield np.stack(chunk)


def frame_windows(track: range, wanted: range, window_frames: int) -> list[tuple[range, range]]:
    """The windows that give the `wanted` frames of a `track`, and the frames to keep of each.

    Windows lie on a grid that starts with the file, so a frame's vector is the same whichever range
    is asked for. For that, `track` must be whole for over a window on each side of `wanted`.
    """
    if len(track) <= window_frames:
        return [(track, wanted)]
    context = margin(window_frames)
    stride, windows, kept_from = window_frames - 2 * context, [], track.start
    for start in range(track.start - track.start % stride, track.stop, stride):
        seen = range(max(start, track.start), min(start + window_frames, track.stop))
        kept_to = track.stop if seen.stop == track.stop else seen.stop - context
        if kept := range(max(kept_from, wanted.start), min(kept_to, wanted.stop)):
            windows.append((seen, kept))
        kept_from = kept_to
    return windows


def over_frame_windows(
    read: Callable[[range], Iterable[np.ndarray]],
    embed: Callable[[np.ndarray], np.ndarray],
    windows: list[tuple[range, range]],
) -> np.ndarray:
    """`embed` each of `frame_windows`. `read` is called once, and may give its rows in chunks."""
    first = windows[0][0].start
    chunks = iter(read(range(first, windows[-1][0].stop)))
    held, vectors = next(chunks), []
    for seen, kept in windows:
        held, first = held[seen.start - first :], seen.start
        while len(held) < len(seen):
            held = np.concatenate([held, next(chunks)])
        vectors.append(embed(held[: len(seen)])[kept.start - first : kept.stop - first])
    return np.concatenate(vectors)


def word_windows(
    spans: np.ndarray, window_frames: int, window_words: int
) -> Iterator[tuple[slice, slice]]:
    """For words with `spans` [W, 2] in order: each window's words, and which of those to keep."""
    starts, stops = spans[:, 0], np.maximum.accumulate(spans[:, 1])
    context, word = margin(window_frames), 0
    context_words = min(_MAX_CONTEXT_WORDS, window_words // 4)
    while word < len(spans):
        first = max(word - context_words, int(np.searchsorted(starts, starts[word] - context)))
        first = min(first, word)
        fitting = int(np.searchsorted(stops, starts[first] + window_frames, side="right"))
        stop = max(word + 1, min(fitting, first + window_words))
        kept = stop
        if stop < len(spans):
            inner = int(np.searchsorted(stops, stops[stop - 1] - context, side="right"))
            kept = max(word + 1, inner, stop - context_words)
        yield slice(first, stop), slice(word - first, kept - first)
        word = kept
