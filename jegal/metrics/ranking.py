"""Scores of a right answer among rivals. A tie earns its expected share, never a win."""

import numpy as np

_TIE = 1e-6  # identical inputs give cosines that differ in the last bits


def standing(scores: np.ndarray, rivals: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """How many rivals beat, tie with and lose to each right answer.

    Query i's right answer is `scores[i, i]`. `rivals` [n, n] marks who competes; by default, all.
    """
    rivals = ~np.eye(len(scores), dtype=bool) & (True if rivals is None else rivals)
    margin = scores - scores.diagonal()[:, None]
    better, worse = ((margin > _TIE) & rivals).sum(1), ((margin < -_TIE) & rivals).sum(1)
    return better, rivals.sum(1) - better - worse, worse


def recall_at(scores: np.ndarray, ranks: tuple[int, ...]) -> list[float]:
    """For each of `ranks`, the share of queries whose right answer is within it."""
    better, tied, _ = standing(scores)
    return [float(((rank - better) / (tied + 1)).clip(0, 1).mean()) for rank in ranks]


def accuracy_among(scores: np.ndarray, rivals: np.ndarray, choices: int) -> float:
    """How often the right answer beats `choices - 1` rivals, exactly, over all draws of them."""
    better, tied, worse = standing(scores, rivals)
    drawn = np.arange(choices - 1)
    # Breaking ties at random puts the answer above any number of its equals, equally often.
    shares = [
        ((np.arange(low, low + equal + 1)[:, None] - drawn).clip(0) / (total - drawn))
        .prod(1)
        .mean()
        for low, equal, total in zip(worse, tied, better + tied + worse, strict=True)
    ]
    return float(np.mean(shares))
