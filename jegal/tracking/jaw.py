"""Measuring the jaw by optical flow, which also works in profile, where a face mesh gives up."""

import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.opencv import cv2
from jegal.tracking.tflite import Region

_PIXELS_PER_HEAD = 40
_PATCH_PIXELS = 48  # centred on the mouth
_JAW = np.s_[25:35, 18:30]
_NOSE = np.s_[8:19, 16:32]


def jaw_speed(previous: np.ndarray, frame: np.ndarray, pose: np.ndarray, head_size: float) -> float:
    """How far the jaw dropped from the nose between two frames, in head sizes."""
    side = head_size * _PATCH_PIXELS / _PIXELS_PER_HEAD
    mouth = Region.upright(pose[skeleton.MOUTH, :2].mean(axis=0), side)
    flow = cv2.calcOpticalFlowFarneback(
        mouth.grey(previous, _PATCH_PIXELS),
        mouth.grey(frame, _PATCH_PIXELS),
        np.zeros((_PATCH_PIXELS, _PATCH_PIXELS, 2), np.float32),
        pyr_scale=0.5,
        levels=1,
        winsize=7,
        iterations=2,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )
    downward = flow[..., 1]
    return float(downward[_JAW].mean() - downward[_NOSE].mean()) / _PIXELS_PER_HEAD
