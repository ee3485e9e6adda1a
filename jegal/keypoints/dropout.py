"""Hiding keypoints at random in training, so that a model copes with files that lack them."""

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named

# The parts that trackers lose or other layouts lack, each with its probability of being hidden.
_PARTS = (
    (np.r_[skeleton.LEFT_HAND, skeleton.RIGHT_HAND], 0.25),
    (
        np.r_[skeleton.LEFT_HAND, skeleton.RIGHT_HAND, skeleton.WRISTS.stop : skeleton.ARMS.stop],
        0.3,
    ),
    (np.r_[skeleton.LEFT_HAND], 0.2),
    (np.r_[skeleton.RIGHT_HAND], 0.2),
    (np.r_[skeleton.WRISTS.stop : skeleton.ARMS.stop], 0.2),  # the pose network's rough fingers
    (np.r_[skeleton.HIPS.start : skeleton.FEET.stop], 0.4),
    (np.r_[skeleton.ELBOWS], 0.2),
)
_POINT_PROBABILITY = 0.05
_WHOLE_CLIP_PROBABILITY = 0.6


def drop_points(
    keypoints: np.ndarray, layout: Layout, probability: float, rng: np.random.Generator
) -> np.ndarray:
    """With `probability`, a copy of `keypoints` [T, K, 3] that lacks some parts and points.

    Each is missing for the whole clip or for one span of it.
    """
    if rng.random() >= probability:
        return keypoints
    frames, count = keypoints.shape[:2]
    hidden = [part[part < count] for part, p in _PARTS if is_named(layout) and rng.random() < p]
    hidden += list(np.flatnonzero(rng.random(count) < _POINT_PROBABILITY))
    dropped = np.array(keypoints)
    for points in hidden:
        first, stop = np.sort(rng.integers(frames + 1, size=2))
        span = slice(None) if rng.random() < _WHOLE_CLIP_PROBABILITY else slice(first, stop)
        dropped[span, points] = 0
    return dropped
