"""The wrists' paths and speeds, from which gestures are found and measured."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from jegal.keypoints import skeleton
from jegal.keypoints.activity import true_runs
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.keypoints.normalising import normalise
from jegal.media.clock import FRAME_RATE

POINTS_READ = skeleton.UPPER_BODY.stop  # down to the hips, which can place a hidden shoulder
_MAX_BLUR_FRAMES = 8  # a tracker is unsure of a fast hand, or loses it, for up to this long
_UNSURE = 0.1  # the lowest confidence that is accepted during such a blur
_SMOOTHING_FRAMES = 1.0


@dataclass(frozen=True, eq=False)
class Wrists:
    """One person's wrists, in shoulder widths. The second axis is left, then right."""

    first: int  # the frame of the file that row 0 is
    place: np.ndarray  # [T, 2, 2]: x, and height above the shoulders. Held while out of view
    speed: np.ndarray  # [T, 2], in shoulder widths a second. 0 while out of view
    seen: np.ndarray  # bool [T, 2]

    @classmethod
    def of(cls, keypoints: np.ndarray, first: int = 0) -> "Wrists":
        """From a track's keypoints [T, K, 3] in MediaPipe's order, of which `POINTS_READ` count."""
        pose = np.array(keypoints[:, :POINTS_READ], np.float32)
        for confidence in pose[:, skeleton.WRISTS, 2].T:
            confidence[_bridged(confidence >= skeleton.VISIBLE) & (confidence >= _UNSURE)] = 1
        points = normalise(pose, MEDIAPIPE[:POINTS_READ], follow=True).points
        frames, place = np.arange(len(pose)), np.zeros((len(pose), 2, 2))
        seen = np.zeros((len(pose), 2), bool)
        for side, wrist in enumerate(points[:, skeleton.WRISTS].transpose(1, 0, 2)):
            if (known := wrist[:, 2] > 0).any():
                for axis, sign in enumerate((1, -1)):
                    place[:, side, axis] = np.interp(
                        frames, frames[known], sign * wrist[known, axis]
                    )
                seen[:, side] = _bridged(known)
        place = median_filter(place, (3, 1, 1), mode="nearest")  # a glitch lasts one frame
        place = gaussian_filter1d(place, _SMOOTHING_FRAMES, axis=0, mode="nearest")
        velocity = np.gradient(place, axis=0) if len(place) > 1 else np.zeros_like(place)
        return cls(first, place, np.linalg.norm(velocity, axis=2) * FRAME_RATE * seen, seen)

    def rows(self, frames: range) -> range:
        """The rows that hold those of the file's `frames` that the track covers."""
        return range(max(frames.start - self.first, 0), min(frames.stop - self.first, len(self)))

    def __len__(self) -> int:
        return len(self.place)


def _bridged(known: np.ndarray) -> np.ndarray:
    """`known` [T], and the short gaps inside it."""
    bridged = known.copy()
    for first, stop in true_runs(~known):
        bridged[first:stop] = first > 0 and stop < len(known) and stop - first <= _MAX_BLUR_FRAMES
    return bridged
