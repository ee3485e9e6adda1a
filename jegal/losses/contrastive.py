"""InfoNCE, the outer form of equations 2 and 4."""

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.losses.gather import gather_rows


def info_nce(
    scores: Tensor,
    temperature: float,
    first: int = 0,
    ignored: Tensor | None = None,
    symmetric: bool = False,
) -> Tensor:
    """These clips' share of the batch's mean loss.

    `scores` [n, N] holds clips `first` to `first + n` against all N candidates of the batch.
    Pairs marked in `ignored` [n, N] are not negatives.
    """
    logits = scores / temperature
    if ignored is not None:
        logits = logits.masked_fill(ignored, -torch.inf)
    own = torch.arange(first, first + len(scores), device=scores.device)
    if symmetric:
        columns = gather_rows(logits)[0].T[own]
        both = F.cross_entropy(torch.cat([logits, columns]), own.repeat(2), reduction="sum")
        return both / (2 * scores.shape[1])
    return F.cross_entropy(logits, own, reduction="sum") / scores.shape[1]
