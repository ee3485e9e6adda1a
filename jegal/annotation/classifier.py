"""Which frames a lab calls gesture: randomised trees on the wrists' movement around each frame.

The settings were chosen on the development half of the recordings in docs/figures.md.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jegal.annotation.units import Activity, find_units
from jegal.annotation.wrists import Wrists
from jegal.media.clock import FRAME_RATE

# For each amount of smoothing, the frames before and after at which every signal is read.
_OFFSETS = {2: (-18, -12, -6, 0, 6, 12, 18), 6: (-30, -15, 0, 15, 30), 20: (-30, 0, 30)}
_TREES, _LEAF_FRAMES = 60, 3
_STEP = 2  # neighbouring frames are alike, so only one in this many is classified
_ROWS_AT_ONCE = 4096  # bounds the memory
_SMOOTHING_FRAMES = 3


class Features:
    """Of one track. They are the same for a mirrored person, so either hand teaches both."""

    def __init__(self, wrists: Wrists, activity: Activity) -> None:
        heights = wrists.place[..., 1]
        apart = np.linalg.norm(wrists.place[:, 0] - wrists.place[:, 1], axis=1)
        rising = _velocity(heights)
        sizes = [
            activity.speed, wrists.speed.min(axis=1), activity.from_rest, activity.above_rest,
            activity.extent, np.abs(rising).max(axis=1), np.abs(_velocity(apart)),
        ]  # fmt: skip
        others = [
            heights.max(axis=1), heights.min(axis=1), apart, np.arcsinh(3 * rising.sum(axis=1)),
            find_units(activity),
        ]  # fmt: skip
        # The trees split at random places, so a logarithm gives slow movement its share of them.
        signals = np.column_stack([np.log(np.column_stack(sizes) + 0.1), *others])
        self._smoothed = {
            width: gaussian_filter1d(signals, width, axis=0, mode="nearest", output=np.float32)
            for width in _OFFSETS
        }

    def at(self, rows: np.ndarray) -> np.ndarray:
        """[rows, features]."""
        return np.hstack([
            self._smoothed[width].take(rows + offset, axis=0, mode="clip")
            for width, offsets in _OFFSETS.items()
            for offset in offsets
        ])  # fmt: skip


class Classifier:
    def __init__(self, features: np.ndarray, is_gesture: np.ndarray) -> None:
        from sklearn.ensemble import ExtraTreesClassifier  # slow to import

        trees = ExtraTreesClassifier(_TREES, min_samples_leaf=_LEAF_FRAMES, random_state=0)
        self._trees = trees.fit(features, is_gesture)

    def probabilities(self, features: Features, rows: range) -> np.ndarray:
        """For each of `rows`, that it is gesture."""
        asked = np.array(rows[::_STEP])
        batches = np.split(asked, range(_ROWS_AT_ONCE, len(asked), _ROWS_AT_ONCE))
        votes = np.vstack([self._trees.predict_proba(features.at(batch)) for batch in batches])
        return np.interp(rows, asked, votes @ self._trees.classes_)


def decide(probabilities: np.ndarray) -> np.ndarray:
    """bool [T]: the frames that are gesture."""
    return gaussian_filter1d(probabilities, _SMOOTHING_FRAMES, mode="nearest") > 0.5


def _velocity(values: np.ndarray) -> np.ndarray:
    return np.gradient(values, axis=0) * FRAME_RATE if len(values) > 1 else np.zeros_like(values)
