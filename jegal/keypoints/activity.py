"""Finding the stretches of a track in which the person gestures."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, Layout, is_named
from jegal.keypoints.normalising import normalise
from jegal.media.clock import FRAME_RATE

_MIN_IDLE_FRAMES = 4 * FRAME_RATE  # a shorter rest is part of the rhythm of speech
_MARGIN_FRAMES = FRAME_RATE // 2  # kept on each side of a movement
# Speed is measured over this many frames, across which jitter cancels and a stroke does not.
_SPEED_FRAMES = 5
# Without names, a body's size is twice its points' root-mean-square distance from their mean.
_DEVIATIONS_PER_BODY = 2 * 2**0.5


def active_spans(
    keypoints: np.ndarray, threshold: float, layout: Layout = MEDIAPIPE
) -> list[tuple[int, int]]:
    """The half-open frame spans of `keypoints` [T, K, 3] left once long idle stretches are dropped.

    A frame is idle if `gesture_speed` stays under `threshold` around it, so 0 keeps everything.
    """
    if len(keypoints) < _MIN_IDLE_FRAMES:
        return [(0, len(keypoints))] if len(keypoints) else []
    keep = maximum_filter1d(gesture_speed(keypoints, layout), 2 * _MARGIN_FRAMES + 1) >= threshold
    for first, stop in true_runs(~keep):
        keep[first:stop] = stop - first < _MIN_IDLE_FRAMES
    return true_runs(keep)


def gesture_speed(keypoints: np.ndarray, layout: Layout = MEDIAPIPE) -> np.ndarray:
    """The speed of the fastest visible elbow or wrist, [T], in shoulder widths a second.

    If the points have no names, it is that of the fastest of all, in body sizes a second.
    """
    if len(keypoints) <= _SPEED_FRAMES:
        return np.zeros(len(keypoints))
    body, size = normalise(keypoints, layout).points, _DEVIATIONS_PER_BODY
    if is_named(layout):
        body, size = body[:, skeleton.ELBOWS.start : skeleton.WRISTS.stop], 1
    points, seen = body[..., :2].astype(np.float64), body[..., 2] > 0
    points = median_filter(points, (3, 1, 1), mode="nearest")
    travel = np.linalg.norm(points[_SPEED_FRAMES:] - points[:-_SPEED_FRAMES], axis=2)
    fastest = np.where(seen[_SPEED_FRAMES:] & seen[:-_SPEED_FRAMES], travel, 0).max(axis=1)
    before = _SPEED_FRAMES // 2
    fastest = np.pad(fastest, (before, _SPEED_FRAMES - before), mode="edge")
    # A running mean of zeros can round to just under zero.
    return (
        uniform_filter1d(fastest, FRAME_RATE // 2).clip(min=0) * FRAME_RATE / _SPEED_FRAMES / size
    )


def true_runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The half-open spans over which `flags` [T] is true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
