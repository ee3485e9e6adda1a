"""The authors' rule, for their weights: a word competes with the other words of its sentence.

Those weights never embedded a word alone, and this is the only rule with a published accuracy.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jegal.inference.content import embed_words
from jegal.inference.encoder import ArrayEncoder
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.metrics.spotting import TOLERANCE_FRAMES, near_words, word_probabilities
from jegal.spotting.movement import Movement
from jegal.spotting.strokes import Strokes, no_strokes, stroke_at
from jegal.transcripts.word import Word

MIN_WORDS, MAX_WORDS, MAX_FRAMES = 5, 19, 250  # of the clips that they were trained on
REACH_FRAMES = MAX_FRAMES + TOLERANCE_FRAMES  # nothing further from a word bears on its score
TOO_FEW_WORDS = f"the authors' rule needs {MIN_WORDS} words that are spoken together"
_PAUSE_FRAMES = 4 * FRAME_RATE  # no sentence goes on after a longer one


def cut_sentences(spans: np.ndarray) -> Iterator[range]:
    """Divide words, whose `spans` [W, 2] are in order, at their longest pauses."""
    starts, stops = spans[:, 0], np.maximum.accumulate(spans[:, 1])
    pauses = starts[1:] - stops[:-1]
    breaks = (np.flatnonzero(pauses > _PAUSE_FRAMES) + 1).tolist()
    for first, end in pairwise([0, *breaks, len(spans)]):
        while first < end:
            fitting = int(stops.searchsorted(starts[first] + MAX_FRAMES, side="right"))
            cut = max(first + 1, min(fitting, first + MAX_WORDS, end))
            choices = np.arange(min(cut, end - MIN_WORDS), first + MIN_WORDS - 1, -1)
            if cut < end and len(choices):
                cut = int(choices[pauses[choices - 1].argmax()])
            yield range(first, cut)
            first = cut


class _Sentence(NamedTuple):
    vectors: np.ndarray  # of its words
    frames: range
    members: dict[int, np.ndarray]  # for each scored word or phrase in it: which of its words


class Sentences:
    """All of a recording's words. They are divided once, whichever of them are then scored."""

    def __init__(self, words: Sequence[Word], spans: np.ndarray) -> None:
        order = spans[:, 0].argsort(kind="stable")
        self.words, self.spans = [words[index] for index in order.tolist()], spans[order]
        self.places = {word: place for place, word in enumerate(self.words)}
        self.of_place = [each for each in cut_sentences(self.spans) for _ in each]

    def places_of(self, word: Word, span: np.ndarray) -> np.ndarray:
        """A word's own place, or those of a phrase's words."""
        if word in self.places:
            return np.array([self.places[word]])
        middles = self.spans.mean(1)
        inside = np.flatnonzero((span[0] <= middles) & (middles <= span[1]))
        return inside if len(inside) else np.abs(middles - span.mean()).argmin(keepdims=True)


class SentenceMatcher:
    """Some of the words, each embedded in its sentence from text and sound."""

    def __init__(
        self,
        encoder: ArrayEncoder,
        sentences: Sentences,
        words: Sequence[Word],
        spans: np.ndarray,
        audio: np.ndarray | None,
        heard: range,
    ) -> None:
        """`audio` starts with `heard`. Words outside that are left out of their sentences."""
        self._spans, self._sentences = spans, list[_Sentence]()
        self.too_few = np.ones(len(words), bool)
        scored: dict[range, dict[int, np.ndarray]] = {}
        for index, places in enumerate(map(sentences.places_of, words, spans)):
            scored.setdefault(sentences.of_place[places[0]], {})[index] = places
        for sentence, members in scored.items():
            kept = [n for n in sentence if _overlaps(sentences.spans[n], heard)]
            if not kept:
                continue
            own = sentences.spans[kept]
            is_heard = audio is not None and (
                (own[-1, 0] - heard.start) * SAMPLES_PER_FRAME < len(audio)
            )
            said = [sentences.words[n] for n in kept]
            vectors = embed_words(encoder, said, audio if is_heard else None, True, heard.start)
            frames = range(own[0, 0] - TOLERANCE_FRAMES, own[:, 1].max() + TOLERANCE_FRAMES)
            rows = {index: np.isin(kept, places) for index, places in members.items()}
            self._sentences.append(_Sentence(vectors, frames, rows))
            self.too_few[list(members)] = len(kept) < MIN_WORDS

    def __call__(self, frames: np.ndarray, first: int, movement: Movement) -> Strokes:
        """Of one person's unit `frames` [T, D], which start at frame `first` of the file.

        In each frame, a softmax shares 1 among the sentence's words. A word's score is its share
        of its best frame, or 0 if that frame is not near it. A phrase has its words' shares.
        """
        if not len(self._spans):
            return no_strokes()
        starts = (self._spans[:, 0] - first).clip(0, len(frames) - 1)
        found = [stroke_at(0, False, np.zeros(1), at, 0, at, movement) for at in starts]
        for vectors, during, members in self._sentences:
            begin, stop = max(0, during.start - first), min(len(frames), during.stop - first)
            if begin >= stop:
                continue
            shares = word_probabilities(frames[begin:stop], vectors)
            for index, rows in members.items():
                heights = shares[rows].sum(0)
                near = near_words(self._spans[index, None] - first - begin, stop - begin)[0]
                if not near.any():
                    continue
                peak = int(np.where(near, heights, -1).argmax())
                # Rounded down, so that the threshold sees the score as it is shown.
                score = math.floor(100 * heights[peak]) / 100 * (heights[peak] == heights.max())
                resting = not movement.active[begin:stop][near].any()
                found[index] = stroke_at(
                    float(score), resting, heights, begin, peak, starts[index], movement
                )
        return Strokes(*map(np.array, zip(*found, strict=True)))


def _overlaps(span: np.ndarray, frames: range) -> bool:
    return bool(span[0] < frames.stop and frames.start < span[1])
