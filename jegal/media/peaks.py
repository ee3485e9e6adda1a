"""The peaks of a signal, as `scipy.signal.find_peaks` gives them, which takes 0.5 s to import."""

import numpy as np


def prominent_peaks(values: np.ndarray, prominence: float) -> np.ndarray:
    """The indices from which `values` [T] fall by `prominence`, which is positive, on both sides.

    Only a fall before the next higher value counts. Of a flat top, the middle is given.
    """
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))  # of the runs of equal values
    middles = (starts + np.append(starts[1:], len(values)) - 1) // 2
    levels = values[starts].tolist()
    return middles[np.minimum(_rises(levels), _rises(levels[::-1])[::-1]) >= prominence]


def _rises(levels: list[float]) -> list[float]:
    """How far each level is above the lowest one since the last that was higher."""
    rises, falling = [], list[tuple[float, float]]()
    for level in levels:
        lowest = level
        while falling and falling[-1][0] <= level:
            lowest = min(lowest, falling.pop()[1])
        falling.append((level, lowest))
        rises.append(level - lowest)
    return rises
