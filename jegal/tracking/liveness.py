"""Telling a person from a photo: a photo can slide or zoom, but never changes shape."""

import numpy as np

from jegal.tracking.opencv import cv2
from jegal.tracking.tflite import Region

_PATCH_PIXELS = 48
_MIN_DEFORMATION = 0.04
_MIN_DEFORMING_SHARE = 0.7  # a photo that is swapped or faded also changes, but only for a moment
_CONFIRMING_CHECKS = 8  # this many deformations in a row show a person, however still later
_STIRRING_CHECKS = 4


class Liveness:
    """Measures how much one head changes shape. Update it a few times a second."""

    def __init__(self) -> None:
        self.deformations: list[float] = []
        self._earlier: tuple[Region, np.ndarray] | None = None
        self.confirmed = False  # alive, whatever later checks find

    def update(self, frame: np.ndarray, head: Region) -> None:
        if self._earlier is not None:
            region, patch = self._earlier
            self.deformations.append(deformation(patch, _patch(frame, region)))
            recent = self.deformations[-_CONFIRMING_CHECKS:]
            self.confirmed |= len(recent) == _CONFIRMING_CHECKS and min(recent) >= _MIN_DEFORMATION
        self._earlier = head, _patch(frame, head)

    @property
    def frozen(self) -> bool:
        """Whether it has looked like a photo so far, and still does."""
        recent = self.deformations[-2:]
        return len(recent) == 2 and max(recent) < _MIN_DEFORMATION / 2 and not self.alive

    @property
    def alive(self) -> bool:
        return self.confirmed or self.mostly_deforming

    @property
    def stirred(self) -> bool:
        """Whether it has changed shape for about a second in all. A fading photo does that too."""
        return sum(value >= _MIN_DEFORMATION for value in self.deformations) >= _STIRRING_CHECKS

    @property
    def mostly_deforming(self) -> bool:
        deforming = sum(value >= _MIN_DEFORMATION for value in self.deformations)
        return deforming >= max(_MIN_DEFORMING_SHARE * len(self.deformations), 2)


def deformation(before: np.ndarray, after: np.ndarray) -> float:
    """What differs between two grey patches once aligned, as a share of their contrast."""
    warp = np.eye(2, 3, dtype=np.float32)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4)
    try:
        cv2.findTransformECC(
            before, after, warp, cv2.MOTION_AFFINE, criteria, np.ones_like(before, np.uint8), 1
        )
    except cv2.error:  # too unlike to align, or blank
        warp = np.eye(2, 3, dtype=np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(after, warp, after.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # The rim is left out, as it holds whatever slid into view.
    inner = np.stack([before, aligned])[:, 8:-8, 8:-8].reshape(2, -1)
    inner = (inner - inner.mean(axis=1, keepdims=True)) / (inner.std(axis=1, keepdims=True) + 5)
    return float(np.percentile(np.abs(inner[0] - inner[1]), 98))


def _patch(frame: np.ndarray, head: Region) -> np.ndarray:
    # Blurring removes compression noise, which would pass for movement.
    return cv2.GaussianBlur(head.grey(frame, _PATCH_PIXELS).astype(np.float32), (0, 0), 1)
