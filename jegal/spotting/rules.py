"""Which rule scores a model's words: this project's, or for their own weights the authors'."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jegal.inference.model import JegalModel
from jegal.spotting.movement import Movement
from jegal.spotting.sentences import REACH_FRAMES, SentenceMatcher, Sentences
from jegal.spotting.strokes import CONTEXT_FRAMES, Strokes, find_strokes
from jegal.spotting.word_vectors import embed_alone, reference_words
from jegal.transcripts.word import Word


class Matcher(NamedTuple):
    """Some words, embedded and ready to be compared with anyone's gestures."""

    # Takes a person's vectors, the frame of the file at which they start, and their movement.
    strokes: Callable[[np.ndarray, int, Movement], Strokes]
    too_few: np.ndarray  # bool [W]: the word has too few others around it to be judged


class Rule:
    def __init__(self, model: JegalModel, beats: bool = False) -> None:
        self._encoder, self._beats = model.encoder, beats
        self.in_sentences = model.description.spots_in_sentences
        # How far on each side of a word the frames and the sound bear on its score.
        self.context_frames = REACH_FRAMES if self.in_sentences else CONTEXT_FRAMES

    @cached_property
    def _reference(self) -> np.ndarray:
        return reference_words(self._encoder)

    def sentences(self, spoken: Sequence[Word], spans: np.ndarray) -> Sentences | None:
        """What `matcher` needs to know of all of a recording's words."""
        return Sentences(spoken, spans) if self.in_sentences else None

    def matcher(
        self,
        words: Sequence[Word],
        spans: np.ndarray,
        sentences: Sentences | None,
        audio: np.ndarray | None,
        heard: range,
    ) -> Matcher:
        """`audio` is the sound of the frames `heard`."""
        if sentences:
            in_context = SentenceMatcher(self._encoder, sentences, words, spans, audio, heard)
            return Matcher(in_context, in_context.too_few)
        vectors = embed_alone(self._encoder, words, audio if self._beats else None, heard.start)
        reference = self._reference if words else None

        def strokes(frames: np.ndarray, first: int, movement: Movement) -> Strokes:
            return find_strokes(frames, vectors, spans - first, reference, movement)

        return Matcher(strokes, np.zeros(len(words), bool))
