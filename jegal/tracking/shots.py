"""Finding cuts, from the last few frames alone."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from jegal.tracking.opencv import cv2

_RECENT_FRAMES = 4  # enough to span the repeats in a video of a low frame rate
_MIN_CHANGE = 0.2  # of the pictures' contrast, so that dark scenes count too
_MIN_SPIKE = 2.5  # over the recent changes: a pan or a wave changes much, but not suddenly
_MIN_CHANGED_SHARE = 0.25
_MAX_INSET_SHARE = 0.6
_NOISE_LEVELS = 4


def number_shots(frames: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (shot number, frame) for each frame."""
    recent: deque[np.ndarray] = deque(maxlen=_RECENT_FRAMES)
    shot, previous, previous_shape = 0, None, None
    for frame in frames:
        # Sampling first is much faster than averaging every pixel.
        sampled = cv2.resize(frame, (128, 72), interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(sampled, (32, 18), interpolation=cv2.INTER_AREA).astype(np.float32)
        if previous is not None:
            change = np.abs(thumbnail - previous).mean(axis=2)
            usual = np.max([np.zeros_like(change), *recent], axis=0)
            shot += frame.shape != previous_shape or _is_cut(change, usual, previous, thumbnail)
            recent.append(change)
        previous, previous_shape = thumbnail, frame.shape
        yield shot, frame


def _is_cut(change: np.ndarray, usual: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    if change.mean() < _MIN_SPIKE * usual.mean():
        return False
    contrast = (_contrast(before) + _contrast(after)) / 2
    if change.mean() < _MIN_CHANGE * (contrast + _NOISE_LEVELS):
        return False
    # A new inset or slide is as sudden as a cut, but spares much of the picture, and in particular
    # whatever was moving: the people.
    changed = change > 2 * usual + _NOISE_LEVELS
    changed_where_moving = np.average(changed, weights=np.minimum(usual, 8) ** 2 + 0.05)
    return bool(changed.mean() > _MAX_INSET_SHARE or changed_where_moving > _MIN_CHANGED_SHARE)


def _contrast(thumbnail: np.ndarray) -> float:
    return float(np.abs(thumbnail - cv2.mean(thumbnail)[:3]).mean())
