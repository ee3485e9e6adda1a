"""From samples at any rate, regular or not, to 25 frames/s."""

import math

import numpy as np
import scipy  # so that scipy.sparse, which is slow to import, waits until it is used

from jegal.media.clock import FRAME_RATE

HOLE_SECONDS = 0.25  # nothing is interpolated between samples that are further apart
_FILTER_FRAMES = 2  # the reach of the Lanczos filter, to each side
_MAX_TAPS_PER_FRAME = 16
_SAME_TIME = 1e-5  # seconds


class Resampler:
    """Each frame depends only on the samples near it, so any range gives the same values."""

    def __init__(self, times: np.ndarray):
        self.times = times
        steps = np.diff(times)
        self.step = float(np.median(steps)) if len(steps) else 1 / FRAME_RATE
        self.frames = max(1, round((times[-1] + self.step) * FRAME_RATE))
        self.changes_nothing = self.frames == len(times) and bool(
            np.abs(times - np.arange(len(times)) / FRAME_RATE).max() < _SAME_TIME
        )
        self._holes = np.flatnonzero(steps > max(HOLE_SECONDS, 2.5 * self.step)) + 1
        # Going down, jitter above 12.5 Hz is filtered out, or it would return as slow movement.
        taps = min(math.ceil(1 / (self.step * FRAME_RATE) - 0.05), _MAX_TAPS_PER_FRAME)
        reach = _FILTER_FRAMES * taps - 1 if taps > 1 else 0
        offsets = np.arange(-reach, reach + 1) / max(taps, 1)
        kernel = np.sinc(offsets) * np.sinc(offsets / _FILTER_FRAMES)
        self._tap_seconds, self._kernel = offsets / FRAME_RATE, kernel / kernel.sum()

    def samples_for(self, first: int, stop: int) -> slice:
        reach = np.array([first - _FILTER_FRAMES, stop + _FILTER_FRAMES]) / FRAME_RATE
        low, high = np.searchsorted(self.times, reach)
        return slice(max(low - 2, 0), min(high + 2, len(self.times)))

    def frames_at(self, samples: np.ndarray) -> np.ndarray:
        """The first frame that is nearer to each sample than to the one before it."""
        middle = (self.times[samples - 1] + self.times[samples]) / 2
        return np.floor((middle + _SAME_TIME) * FRAME_RATE).astype(int) + 1

    def resample(
        self, values: np.ndarray, seen: np.ndarray, cuts: np.ndarray, first: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Frames [T, K, C] of `values` [N, K, C], the samples of `samples_for`; zeros if missing.

        `seen` is [N, K], and `cuts` are the samples that follow a jump. Gives a smooth result, and
        a linear one that never overshoots. Beside a missing point, a hole or a cut, a frame falls
        back from the filter to a straight line, and from that to the nearest sample.
        """
        window = self.samples_for(first, stop)
        times = self.times[window]
        breaks = np.union1d(self._holes, cuts)
        runs = np.searchsorted(breaks, np.arange(window.start, window.stop), side="right")
        at = np.arange(first, stop) / FRAME_RATE
        values = values.astype(np.float64)
        losses = np.concatenate([np.zeros((1, seen.shape[1]), int), np.cumsum(~seen, axis=0)])

        def is_whole(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            unbroken = (runs[low] == runs[high])[:, None]
            return (unbroken & (losses[high + 1] == losses[low]))[..., None]

        before, after, share = _neighbours(times, at)
        nearest = np.where(at - times[before] <= times[after] - at + 2 * _SAME_TIME, before, after)
        is_near = (np.abs(times[nearest] - at) <= 0.51 * self.step) | (at > self.times[-1])
        held = values[nearest] * (seen[nearest] & is_near[:, None])[..., None]
        line = values[before] + share[:, None, None] * (values[after] - values[before])
        linear = np.where(is_whole(before, after) & (before != after)[:, None, None], line, held)

        taps = at[:, None] + self._tap_seconds
        columns, weights = _cubic(times, taps)
        rows = np.broadcast_to(np.arange(len(at))[:, None, None], columns.shape)
        weights = weights * self._kernel[:, None]
        matrix = scipy.sparse.csr_array(
            (weights.ravel(), (rows.ravel(), columns.ravel())), shape=(len(at), len(times))
        )
        smooth = (matrix @ values.reshape(len(times), -1)).reshape(linear.shape)
        is_inside = (taps[:, 0] >= self.times[0]) & (taps[:, -1] <= self.times[-1])
        usable = is_whole(columns.min(axis=(1, 2)), columns.max(axis=(1, 2)))
        return np.where(usable & is_inside[:, None, None], smooth, linear), linear


def _neighbours(times: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples around each moment, and its share of the way between them.

    They are one and the same where a moment falls on a sample, or beyond the first or the last.
    """
    before = np.clip(np.searchsorted(times, at + _SAME_TIME) - 1, 0, len(times) - 1)
    after = np.clip(np.searchsorted(times, at - _SAME_TIME), before, len(times) - 1)
    span = np.where(before == after, np.inf, times[after] - times[before])
    return before, after, (at - times[before]) / span


def _cubic(times: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Four samples for each moment, and their weights: Catmull-Rom's, or linear if uneven."""
    before, after, u = _neighbours(times, at)
    earlier, later = np.maximum(before - 1, 0), np.minimum(after + 1, len(times) - 1)
    span = times[after] - times[before]
    sides = np.stack([times[before] - times[earlier], times[later] - times[after]])
    is_even = (np.abs(sides - span) < 0.1 * span).all(axis=0)
    bend = np.where(is_even, u * (1 - u) / 2, 0)
    weights = [bend * (u - 1), 1 - u + bend * (2 - 3 * u), u + bend * (3 * u - 1), -bend * u]
    columns = [np.where(is_even, earlier, before), before, after, np.where(is_even, later, after)]
    return np.stack(columns, axis=-1), np.stack(weights, axis=-1)
