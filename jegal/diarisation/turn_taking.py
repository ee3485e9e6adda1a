"""Estimate who is speaking from how well each person's movement matches the sound."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from jegal.media.clock import FRAME_RATE

# Sound this many frames away is the same voice saying something else, so these shifts give the
# null distribution of a person's scores.
FAR_SHIFTS = np.concatenate([np.arange(-120, -20, 4), np.arange(24, 124, 4)])
STEP_FRAMES = 4
_CORRELATED_FRAMES = FRAME_RATE  # scores are autocorrelated over about this many frames
_MAX_EVIDENCE = 3.0
# A lead is how far a speaker's evidence exceeds a listener's. It is unknown, so several are tried.
_LEADS = np.geomspace(0.05, 1.6, 6)
_CHANGE_IN_SPEECH, _CHANGE_IN_PAUSE = 0.003, 0.05  # the chance of a new turn at each step


def evidence(own: np.ndarray, far: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """How far agreement `own` [T] exceeds `far` [T, shifts], which is NaN outside the sound.

    The result [T] is 0 where not `counted`. For a listener, a sum over n counted frames has mean 0
    and variance n, whatever the model's scale of cosines.
    """
    scores = np.column_stack([own, far])
    known = np.isfinite(scores) & (counted & np.isfinite(own))[:, None]
    known &= known[:, 1:].sum(1, keepdims=True) > 1
    if not known.any():
        return np.zeros(len(own))
    # Subtract each frame's mean over the shifts, as some poses score high with any sound.
    scores = np.where(known, scores, 0)
    usual = scores[:, 1:].sum(1, keepdims=True) / known[:, 1:].sum(1, keepdims=True).clip(1)
    excess = np.where(known, scores - usual, 0)
    sums = uniform_filter1d(excess[:, 1:], _CORRELATED_FRAMES, axis=0, mode="constant")
    variance = _CORRELATED_FRAMES * np.square(sums).sum() / known[:, 1:].sum()
    return excess[:, 0] / np.sqrt(max(variance, 1e-8))


def speaker_probabilities(evidences: np.ndarray, voiced: np.ndarray) -> np.ndarray:
    """From everyone's `evidence` [T, people] → [T, people + 1], the last for someone unseen.

    It is a hidden Markov model: turns last, and tend to change in pauses. A frame whose evidence
    is exactly 0 says nothing about that person.
    """
    starts = np.arange(0, len(voiced), STEP_FRAMES)
    evidences = np.pad(evidences, ((0, 0), (0, 1)))
    totals = np.add.reduceat(evidences.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE), starts)[:, None]
    counts = np.add.reduceat((evidences != 0).astype(int), starts)[:, None]
    leads = _LEADS[:, None]
    odds = np.exp(leads * totals - leads**2 / 2 * counts)  # [steps, leads, people + 1]
    changes = np.where(voiced[starts], _CHANGE_IN_SPEECH, _CHANGE_IN_PAUSE)
    before, fits = _expected(odds, changes)
    after = _expected(odds[::-1], np.roll(changes[::-1], 1))[0][::-1]
    probabilities = before * odds * after
    probabilities /= probabilities.sum(2, keepdims=True)
    return (softmax(fits) @ probabilities).repeat(STEP_FRAMES, axis=0)[: len(voiced)]


def _expected(odds: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forward pass: each step's prior probabilities, and each lead's log likelihood."""
    expected, fits = np.empty_like(odds), np.zeros(odds.shape[1])
    anyone = 1 / odds.shape[2]
    probabilities = np.full(odds.shape[1:], anyone)
    for step, change in enumerate(changes):
        expected[step] = (1 - change) * probabilities + change * anyone
        probabilities = expected[step] * odds[step]
        total = probabilities.sum(1)
        probabilities, fits = probabilities / total[:, None], fits + np.log(total)
    return expected, fits
