"""Following one hand, and running its two networks only when they could find something new."""

from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.networks import Networks
from jegal.tracking.tflite import Region

MAX_HAND_GAP_FRAMES = 4  # a hand changes shape too fast to interpolate across more
_MIN_VISIBILITY = 0.1
_NEARBY = 0.25  # in head sizes: an arm that moves less than this has stayed in its place
_REGION_FRAMES = 12  # how long a hand's region is reused while the arm stays
_HIDDEN_MISSES, _HIDDEN_FRAMES = 2, 8  # after so many misses in a row, wait so long to try again
_PATCH_PIXELS = 24
_MAX_STILL_CHANGE = 0.25  # of the contrast in the hand's picture


class _Located(NamedTuple):
    time: int
    place: np.ndarray  # of the hand, by the pose network
    region: Region


class _Measured(NamedTuple):
    time: int
    box: Region
    patch: np.ndarray  # the grey picture in the box


class HandTracker:
    """The hand on one person's left (0) or right (1) arm. Update it with each new pose."""

    def __init__(self, side: int) -> None:
        self.points: dict[int, np.ndarray] = {}  # [21, 3], by frame
        self._side = side
        self._misses = 0
        self._located: _Located | None = None
        self._measured: _Measured | None = None

    def update(
        self, networks: Networks, frame: np.ndarray, now: int, pose: np.ndarray, head_size: float
    ) -> None:
        rough = pose[skeleton.WRISTS.start + self._side : skeleton.ARMS.stop : 2]  # wrist, fingers
        in_picture = ((rough[:, :2] >= 0) & (rough[:, :2] <= frame.shape[1::-1])).all(axis=1)
        if rough[0, 2] < _MIN_VISIBILITY or not in_picture.any():
            return
        if self._measured and self._is_still(self._measured, frame, now):
            self.points[now] = self.points[self._measured.time]
            return

        def measure(region: Region) -> bool:
            hand = networks.hand(frame, region)
            if hand is None:
                return False
            # Where hands touch, the network often returns the other one.
            distances = np.linalg.norm(pose[skeleton.WRISTS, :2] - hand[0, :2], axis=1)
            if distances.argmin() != self._side or distances[self._side] >= head_size:
                return False
            self._record(frame, now, hand)
            return True

        place, last = rough[:, :2].mean(axis=0), self._located
        if last and np.linalg.norm(place - last.place) < _NEARBY * head_size:
            if self._misses >= _HIDDEN_MISSES and now - last.time < _HIDDEN_FRAMES:
                return
            moved = Region(last.region.centre + place - last.place, last.region.up)
            if not self._misses and now - last.time < _REGION_FRAMES and measure(moved):
                return
        self._located = _Located(now, place, networks.hand_region(frame, pose, self._side))
        self._misses = 0 if measure(self._located.region) else self._misses + 1

    def _record(self, frame: np.ndarray, now: int, hand: np.ndarray) -> None:
        if self._measured and now - self._measured.time == MAX_HAND_GAP_FRAMES:
            # Interpolating between two measurements is better than repeating the first.
            self.points.pop(now - MAX_HAND_GAP_FRAMES // 2, None)
        self.points[now] = hand
        low, high = hand[:, :2].min(axis=0), hand[:, :2].max(axis=0)
        box = Region.upright((low + high) / 2, 1.2 * (high - low).max())
        self._measured = _Measured(now, box, box.grey(frame, _PATCH_PIXELS).astype(np.float32))

    @staticmethod
    def _is_still(last: _Measured, frame: np.ndarray, now: int) -> bool:
        """Only the frame half way through the longest gap may be skipped."""
        if now - last.time != MAX_HAND_GAP_FRAMES // 2:
            return False
        change = np.abs(last.box.grey(frame, _PATCH_PIXELS) - last.patch).mean()
        return bool(change < _MAX_STILL_CHANGE * last.patch.std())
