"""InfoNCE, the outer form of equations 2 and 4."""

import torch
import torch.nn.functional as F
from torch import Tensor


def info_nce(
    scores: Tensor, temperature: float, first: int = 0, ignored: Tensor | None = None
) -> Tensor:
    """These clips' share of the batch's mean loss.

    `scores` [n, N] holds clips `first` to `first + n` against all N candidates of the batch.
    Pairs marked in `ignored` [n, N] are not negatives.
    """
    logits = scores / temperature
    if ignored is not None:
        logits = logits.masked_fill(ignored, -torch.inf)
    own = torch.arange(first, first + len(scores), device=scores.device)
    return F.cross_entropy(logits, own, reduction="sum") / scores.shape[1]
