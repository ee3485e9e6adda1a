"""Inference in a hidden Markov model whose state lasts, and is now and then drawn afresh."""

import numpy as np


def forward_backward(
    log_odds: np.ndarray, changes: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each step's probabilities [steps, ..., states], and its log likelihood [steps, ...].

    With probability `changes` [steps], a step's state is drawn from `priors`. `priors` and
    `log_odds` broadcast to [steps, ..., states], so that many models run at once.
    """
    highest = log_odds.max(-1, keepdims=True)
    odds, priors = np.broadcast_arrays(np.exp(log_odds - highest), priors)
    probabilities, totals = np.empty(odds.shape), np.empty((*odds.shape[:-1], 1))
    before = priors[0]
    for step, change in enumerate(changes):
        joint = ((1 - change) * before + change * priors[step]) * odds[step]
        totals[step] = joint.sum(-1, keepdims=True)
        probabilities[step] = before = joint / totals[step]
    after = np.ones(odds.shape[1:])
    for step in range(len(changes) - 1, 0, -1):
        later = after * odds[step] / totals[step]
        afresh = (later * priors[step]).sum(-1, keepdims=True)
        after = (1 - changes[step]) * later + changes[step] * afresh
        probabilities[step - 1] *= after
    return probabilities, (np.log(totals) + highest)[..., 0]
