"""How far a mean could move with another draw of the data."""

import numpy as np

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2_000_000  # bounds the memory, however many items there are


def bootstrap_interval(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """A seeded 95% percentile interval of the mean of `values` [n].

    Items that share a label in `groups` [n], such as a recording's clips, are drawn together.
    """
    members = np.arange(len(values)) if groups is None else _numbered(groups)
    totals, sizes = np.bincount(members, weights=values), np.bincount(members)
    rng, rows = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // len(sizes))
    means = []
    for done in range(0, _RESAMPLES, rows):
        drawn = rng.integers(len(sizes), size=(min(rows, _RESAMPLES - done), len(sizes)))
        means.append(totals[drawn].sum(1) / sizes[drawn].sum(1))
    low, high = np.percentile(np.concatenate(means), (2.5, 97.5))
    return float(low), float(high)


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
