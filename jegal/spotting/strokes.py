"""Whether each word is gestured, and when: arrays in, arrays out."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from jegal.media.clock import FRAME_RATE
from jegal.metrics.spotting import TOLERANCE_FRAMES
from jegal.spotting.movement import Movement

CONTEXT_FRAMES = 4 * FRAME_RATE  # on each side of a word; nothing further off bears on its score
_SMOOTHING_FRAMES = 5
_MAX_REACH_FRAMES = 2 * FRAME_RATE  # of a gesture, on each side of its stroke


class Strokes(NamedTuple):
    """One entry [W] for each word. Frames count from the first vector, and may lie beyond them."""

    score: np.ndarray
    resting: np.ndarray  # whether the hands rest all the time near the word. The score is then 0
    stroke: np.ndarray
    first: np.ndarray  # the gesture's frames, half open
    stop: np.ndarray
    match_first: np.ndarray  # the frames in which the match is above half its height
    match_stop: np.ndarray
    # [W, 2 * CONTEXT_FRAMES]: the score of each frame around the word's start; NaN past the ends
    curve: np.ndarray

    def reach(self, threshold: float) -> np.ndarray:
        """Which words are gestured, if the model is to be believed."""
        return (self.score >= threshold) & ~self.resting


_Row = tuple[float, bool, int, int, int, int, int, np.ndarray]  # one word's entries of `Strokes`


def no_strokes() -> Strokes:
    none, curves = np.zeros(0, np.int64), np.zeros((0, 2 * CONTEXT_FRAMES))
    return Strokes(np.zeros(0), np.zeros(0, bool), none, none, none, none, none, curves)


def find_strokes(
    frames: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    reference: np.ndarray | None = None,
    movement: Movement | None = None,
) -> Strokes:
    """Of one person's unit `frames` [T, D], and unit `words` [W, D] with half-open `spans` [W, 2].

    The score is the word's best match with a frame near it in which the hands move, over its usual
    match around that time. It is in standard deviations of the matches of the unit words
    `reference` [R, D], for which `words` stand in by default. The times are those of that frame's
    gesture in `movement`. Where that has none, the gesture lasts while the match stays above half
    its height. The stroke is the gesture's apex if the match reaches that, or else the frame.
    """
    if not len(words):
        return no_strokes()
    movement = movement or Movement.unknown(len(frames))
    smooth = uniform_filter1d(frames, _SMOOTHING_FRAMES, axis=0, mode="nearest")
    reference = words if reference is None else reference
    # A movement that suits all words alike says nothing about this one.
    words = words - reference.mean(0)
    covariance = np.cov(reference, rowvar=False, bias=True)
    variances = ((smooth @ covariance.astype(smooth.dtype)) * smooth).sum(1)
    starts = spans[:, 0].clip(0, len(frames) - 1)
    stops = spans[:, 1].clip(starts + 1, len(frames))
    spoken = zip(words, starts, stops, strict=True)
    found = [_stroke(smooth, variances, movement, *word) for word in spoken]
    return Strokes(*map(np.array, zip(*found, strict=True)))


def _stroke(
    frames: np.ndarray,
    variances: np.ndarray,
    movement: Movement,
    word: np.ndarray,
    start: int,
    stop: int,
) -> _Row:
    around = slice(max(0, start - CONTEXT_FRAMES), stop + CONTEXT_FRAMES)
    heights = frames[around] @ word
    heights = (heights - np.median(heights)) / np.sqrt(max(variances[around].mean(), 1e-8))
    near = np.arange(max(0, start - TOLERANCE_FRAMES), min(stop + TOLERANCE_FRAMES, len(frames)))
    active = near[movement.active[near]]
    resting = not len(active)
    rows = (near if resting else active) - around.start
    peak = int(rows[heights[rows].argmax()])
    score = round(max(0.0, float(heights[peak])), 2)  # the threshold sees the score as shown
    return stroke_at(score, resting, heights, around.start, peak, start, movement)


def stroke_at(
    score: float,
    resting: bool,
    heights: np.ndarray,
    begin: int,
    peak: int,
    start: int,
    movement: Movement,
) -> _Row:
    """Of a word at frame `start`. Its `heights` start at frame `begin`, and it matches `peak`."""
    frame = begin + peak
    edges, match = movement.gesture[frame], frame + _half_height(heights, peak)
    first, end, stroke = frame + edges if edges.any() else match
    if not match[0] <= stroke < match[1]:  # the apex of a long gesture may go with another word
        stroke = frame
    curve = np.full(2 * CONTEXT_FRAMES, np.nan, np.float16)
    rows = start - CONTEXT_FRAMES - begin + np.arange(len(curve))
    known = (rows >= 0) & (rows < len(heights))
    curve[known] = heights[rows[known]].clip(-99, 99)
    return 0.0 if resting else score, resting, stroke, first, end, match[0], match[1], curve


def _half_height(heights: np.ndarray, peak: int) -> np.ndarray:
    """A gesture's start, end and stroke, counted from `peak`."""
    low = np.flatnonzero(heights < heights[peak] / 2)
    first = low[low < peak].max(initial=max(-1, peak - _MAX_REACH_FRAMES)) + 1
    end = low[low > peak].min(initial=min(len(heights), peak + _MAX_REACH_FRAMES))
    return np.array([first, end, peak]) - peak
