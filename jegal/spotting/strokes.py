"""Whether each word is gestured, and when: arrays in, arrays out."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from jegal.media.clock import FRAME_RATE
from jegal.metrics.spotting import TOLERANCE_FRAMES

DEFAULT_THRESHOLD = 3.0  # chosen on synthetic speakers: see docs/spot.md
CONTEXT_FRAMES = 4 * FRAME_RATE  # on each side of a word; nothing further off bears on its score
_SMOOTHING_FRAMES = 5
_MAX_REACH_FRAMES = 2 * FRAME_RATE  # of a gesture, on each side of its stroke


class Strokes(NamedTuple):
    """One entry [W] for each word. Frames are rows of the vectors that were given."""

    score: np.ndarray
    stroke: np.ndarray
    first: np.ndarray  # the gesture's frames, half open
    stop: np.ndarray
    # [W, 2 * CONTEXT_FRAMES]: the score of each frame around the word's start; NaN past the ends
    curve: np.ndarray


def find_strokes(
    frames: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    reference: np.ndarray | None = None,
    idle: np.ndarray | None = None,
) -> Strokes:
    """Of one person's unit `frames` [T, D], and unit `words` [W, D] with half-open `spans` [W, 2].

    The stroke is the frame near a word that matches it best, and the gesture lasts while the match
    stays above half that height. A match is measured against those of the unit words `reference`
    [R, D], in their standard deviations, and the score is its height over the word's usual match
    around that time. So it depends neither on a model's scale of cosines nor on the other words.
    `tasks.lone_words` makes both. Without `reference`, `words` stand in for it. A stroke in a frame
    that `idle` [T] marks scores 0.
    """
    if not len(words):
        none = np.zeros(0, np.int64)
        return Strokes(np.zeros(0), none, none, none, np.zeros((0, 2 * CONTEXT_FRAMES)))
    smooth = uniform_filter1d(frames, _SMOOTHING_FRAMES, axis=0, mode="nearest")
    reference = words if reference is None else reference
    # A movement that suits all words alike says nothing about this one.
    words = words - reference.mean(0)
    covariance = np.cov(reference, rowvar=False, bias=True)
    variances = ((smooth @ covariance.astype(smooth.dtype)) * smooth).sum(1)
    starts = spans[:, 0].clip(0, len(frames) - 1)
    stops = spans[:, 1].clip(starts + 1, len(frames))
    found = [_stroke(smooth, variances, *word) for word in zip(words, starts, stops, strict=True)]
    strokes = Strokes(*map(np.array, zip(*found, strict=True)))
    return (
        strokes if idle is None else strokes._replace(score=strokes.score * ~idle[strokes.stroke])
    )


def _stroke(
    frames: np.ndarray, variances: np.ndarray, word: np.ndarray, start: int, stop: int
) -> tuple[float, int, int, int, np.ndarray]:
    around = slice(max(0, start - CONTEXT_FRAMES), stop + CONTEXT_FRAMES)
    heights = frames[around] @ word
    heights = (heights - np.median(heights)) / np.sqrt(max(variances[around].mean(), 1e-8))
    near = max(0, start - TOLERANCE_FRAMES - around.start)
    peak = near + int(heights[near : stop + TOLERANCE_FRAMES - around.start].argmax())
    low = np.flatnonzero(heights < heights[peak] / 2)
    first = low[low < peak].max(initial=max(-1, peak - _MAX_REACH_FRAMES)) + 1
    end = low[low > peak].min(initial=min(len(heights), peak + _MAX_REACH_FRAMES))
    curve = np.full(2 * CONTEXT_FRAMES, np.nan, np.float16)
    missing = CONTEXT_FRAMES - (start - around.start)
    curve[missing:][: len(heights)] = heights[: len(curve) - missing].clip(-99, 99)
    score = round(max(0.0, float(heights[peak])), 2)  # the figure shown is the figure judged
    return score, around.start + peak, around.start + first, around.start + end, curve
