"""InfoNCE, the outer form of equations 2 and 4."""

import torch
from torch import Tensor

from jegal.losses.gather import gather_rows, worker_count


def info_nce(
    scores: Tensor,
    temperature: float,
    first: int = 0,
    ignored: Tensor | None = None,
    symmetric: bool = False,
) -> Tensor:
    """These clips' share of the batch's mean loss, [...].

    `scores` [..., n, N] holds clips `first` to `first + n` against all N candidates of the batch.
    Pairs marked in `ignored` [n, N] are not negatives.
    """
    logits = scores / temperature
    if ignored is not None:  # not −∞, whose gradient is NaN in a column that holds nothing else
        logits = logits.masked_fill(ignored, torch.finfo(logits.dtype).min)
    totals = logits.logsumexp(-1)
    if symmetric:
        # A candidate's column runs through all workers, and each sums its own part of it.
        parts = gather_rows(logits.logsumexp(-2)[None], [1] * worker_count())
        totals = (totals + parts.narrow(-1, first, scores.shape[-2]).logsumexp(0)) / 2
    return (totals - logits.diagonal(first, -2, -1)).sum(-1) / scores.shape[-1]
