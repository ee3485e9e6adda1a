"""Spotting, by the rule of the released AVS-Spot benchmark."""

import numpy as np

TEMPERATURE = 0.07
TOLERANCE_FRAMES = 9
THRESHOLD = 0.5


def word_probabilities(frames: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Unit `frames` [T, D] and `words` [W, D] → [W, T], a softmax over the words in each frame."""
    weights = np.exp(words @ frames.T / TEMPERATURE)
    return weights / weights.sum(0)


def near_words(spans: np.ndarray, frames: int) -> np.ndarray:
    """[W, T]: the frames close enough to each half-open span to count as a hit."""
    time = np.arange(frames)
    return (time >= spans[:, :1] - TOLERANCE_FRAMES) & (time < spans[:, 1:] + TOLERANCE_FRAMES)


def spotted(probabilities: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """[W]: whether each word's best frame is near it, and probable enough. Ties are averaged."""
    peaks = probabilities.max(1, keepdims=True)
    best = probabilities == peaks
    near = (best & near_words(spans, probabilities.shape[1])).sum(1) / best.sum(1)
    return near * (peaks[:, 0] >= THRESHOLD)


def overlap(spans: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[n]: intersection over union of half-open spans [n, 2]. It is 0 where both are empty."""
    shared = (np.minimum(spans, truth)[:, 1] - np.maximum(spans, truth)[:, 0]).clip(0)
    return shared / (np.diff(spans)[:, 0] + np.diff(truth)[:, 0] - shared).clip(1e-9)
