"""Finding the stretches of a track in which the person gestures."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from jegal.keypoints import skeleton
from jegal.media.clock import FRAME_RATE

_MIN_IDLE_FRAMES = 4 * FRAME_RATE  # a shorter rest is part of the rhythm of speech
_MARGIN_FRAMES = FRAME_RATE // 2  # kept on each side of a movement
# Speed is measured over this many frames, across which jitter cancels and a stroke does not.
_SPEED_FRAMES = 5


def active_spans(keypoints: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    """The half-open frame spans of `keypoints` [T, K, 3] left once long idle stretches are dropped.

    A frame is idle if `gesture_speed` stays under `threshold` around it, so 0 keeps everything.
    """
    if len(keypoints) < _MIN_IDLE_FRAMES:
        return [(0, len(keypoints))] if len(keypoints) else []
    keep = maximum_filter1d(gesture_speed(keypoints), 2 * _MARGIN_FRAMES + 1) >= threshold
    for first, stop in true_runs(~keep):
        keep[first:stop] = stop - first < _MIN_IDLE_FRAMES
    return true_runs(keep)


def gesture_speed(keypoints: np.ndarray) -> np.ndarray:
    """The speed of the fastest visible point, [T], in body sizes a second.

    With MediaPipe's layout (K of 33 or 75) the points are the elbows and wrists, and the size is
    the shoulder width. With any other they are all the points, and the size is their spread.
    """
    seen = (keypoints[..., 2] >= skeleton.VISIBLE) & np.isfinite(keypoints).all(axis=2)
    points = np.nan_to_num(keypoints[..., :2].astype(np.float64), posinf=0, neginf=0)
    size = _spread(points, seen)
    if keypoints.shape[1] in (skeleton.POSE_POINTS, skeleton.POINTS):
        size = _shoulder_width(points, seen) or size
        arms = slice(skeleton.ELBOWS.start, skeleton.WRISTS.stop)
        points, seen = points[:, arms], seen[:, arms]
    if size == 0 or len(points) <= _SPEED_FRAMES:
        return np.zeros(len(points))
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


def _shoulder_width(points: np.ndarray, seen: np.ndarray) -> float:
    shoulders = points[seen[:, skeleton.SHOULDERS].all(axis=1), skeleton.SHOULDERS]
    widths = np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1)
    return float(np.median(widths)) if len(widths) else 0.0


def _spread(points: np.ndarray, seen: np.ndarray) -> float:
    """Twice the visible points' root-mean-square distance from their mean."""
    count = seen.sum(axis=0)
    if not count.any():
        return 0.0
    centre = points[seen].mean(axis=0)
    return 2 * float(np.sqrt(np.square(points[seen] - centre).sum(axis=1).mean()))
