"""GestSync's loss: a window of gestures picks its own sound among others of the same clip."""

import torch
from torch import Tensor


def window_scores(motion: Tensor, audio: Tensor, best_part: bool = True) -> Tensor:
    """Unit vectors [N, W, span, parts, D] and [N, W, span, D] → mean cosines [N, W, W].

    The body's parts are averaged, or with `best_part` only the best one counts.
    """
    cosines = torch.einsum("nwspd,nusd->nwup", motion, audio) / motion.shape[2]
    return cosines.amax(3) if best_part else cosines.mean(3)


def sync_losses(logits: Tensor, centres: Tensor, gap_frames: int, present: Tensor) -> Tensor:
    """Each clip's InfoNCE in both directions, [N], from its windows' `logits` [N, W, W].

    Windows less than `gap_frames` apart are not negatives. `present` [N, W] marks real windows.
    """
    apart = (centres[:, None] - centres).abs()
    negatives = (apart >= gap_frames) & present[:, None] & present[:, :, None]
    logits = logits.masked_fill(~(negatives | (apart == 0)), -torch.inf)
    both = (logits.logsumexp(1) + logits.logsumexp(2)) / 2 - logits.diagonal(0, 1, 2)
    return both.sum(1) / present.sum(1).clamp(min=1)
