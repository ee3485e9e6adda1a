"""Scores of a right answer among negatives. A tie earns its expected share, never a win."""

import numpy as np

RANKS = (1, 5, 10, 25, 50)  # the K of each recall at K
SPEAKER_CHOICES = (2, 4, 6)
_TIE = 1e-6  # identical inputs give cosines that differ in the last bits

Ranks = tuple[np.ndarray, ...]  # for each query: how many negatives are better, tied and worse


def rank(scores: np.ndarray, negatives: np.ndarray | None = None) -> Ranks:
    """How many negatives beat, tie with and lose to each right answer.

    Query i's right answer is `scores[i, i]`. `negatives` [n, n] marks its negatives, or all.
    """
    negatives = ~np.eye(len(scores), dtype=bool) & (True if negatives is None else negatives)
    return rank_against(scores.diagonal(), scores, negatives)


def rank_against(
    right: np.ndarray, others: np.ndarray, negatives: np.ndarray | bool = True
) -> Ranks:
    """`rank` of the right answers' scores [n] against `others` [n, m]."""
    margin = others - right[:, None]
    # Put this way round, a score that is not a number loses.
    counted = np.broadcast_to(negatives, margin.shape)
    total, not_better, worse = (
        # Summing bytes is several times as fast as summing booleans.
        chosen.view(np.uint8).sum(1, dtype=np.uint32).astype(int)
        for chosen in (counted, (margin <= _TIE) & counted, (margin < -_TIE) & counted)
    )
    return total - not_better, not_better - worse, worse


def within_rank(counts: Ranks, rank: int) -> np.ndarray:
    """[n]: the probability that each right answer is among the first `rank`."""
    better, tied, _ = counts
    return ((rank - better) / (tied + 1)).clip(0, 1)


def expected_ranks(counts: Ranks) -> np.ndarray:
    """[n], counted from 1."""
    better, tied, _ = counts
    return 1 + better + tied / 2


def pairwise_accuracy(counts: Ranks) -> np.ndarray:
    """[n]: the probability that each right answer beats one of its negatives, drawn at random."""
    better, tied, worse = counts
    return (worse + tied / 2) / (better + tied + worse)


def accuracies_among(scores: np.ndarray, negatives: np.ndarray, choices: int) -> np.ndarray:
    """[n]: how often each right answer beats `choices - 1` negatives, over all draws of them."""
    return beats_draws(rank(scores, negatives), choices)


def beats_draws(counts: Ranks, choices: int) -> np.ndarray:
    """[n]: `accuracies_among`, from the counts that `rank` gives."""
    better, tied, worse = counts
    drawn = np.arange(choices - 1)
    # Breaking ties at random puts the answer above any number of its equals, equally often.
    shares = [
        ((np.arange(low, low + equal + 1)[:, None] - drawn).clip(0) / (total - drawn))
        .prod(1)
        .mean()
        for low, equal, total in zip(worse, tied, better + tied + worse, strict=True)
    ]
    return np.array(shares)


def roc_area_terms(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """[n] terms whose mean is the area under the ROC curve, and whose spread is that of the area.

    They are DeLong's: each item's share of pairs put in the right order, weighted by its class.
    """
    shares = np.empty(len(scores))
    for members, sign in ((positive, 1), (~positive, -1)):
        own, others = sign * scores[members], sign * scores[None, ~members]
        shares[members] = pairwise_accuracy(rank_against(own, others))
    area = shares[positive].mean()
    return area + (shares - area) / np.where(positive, positive.mean(), 1 - positive.mean())
