"""How far a figure could move with another draw of the data."""

from collections.abc import Iterator

import numpy as np

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2_000_000  # bounds the memory, however many items there are


def bootstrap_interval(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """A seeded 95% percentile interval of the mean of `values` [n].

    Items that share a label in `groups` [n], such as a recording's clips, are drawn together.
    """
    members = _numbered(values, groups)
    totals, sizes = np.bincount(members, weights=values), np.bincount(members)
    means = [totals[drawn].sum(1) / sizes[drawn].sum(1) for drawn in _draws(len(sizes))]
    return _middle(np.concatenate(means))


def median_interval(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """`bootstrap_interval` of the median."""
    members = _numbered(values, groups)
    medians = [
        np.median(np.repeat(values, np.bincount(one, minlength=len(one))[members]))
        for drawn in _draws(members.max() + 1)
        for one in drawn
    ]
    return _middle(np.array(medians))


def _numbered(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]


def _draws(groups: int) -> Iterator[np.ndarray]:
    """Blocks of resamples [rows, groups]."""
    rng, rows = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // groups)
    for done in range(0, _RESAMPLES, rows):
        yield rng.integers(groups, size=(min(rows, _RESAMPLES - done), groups))


def _middle(figures: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(figures, (2.5, 97.5))
    return float(low), float(high)
