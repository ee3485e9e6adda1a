"""The verdicts on the words of one scene."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from jegal.inference.cast import Appearance, Cast, Scene
from jegal.inference.encoder import ArrayEncoder
from jegal.media.clock import FRAME_RATE
from jegal.metrics.spotting import TOLERANCE_FRAMES
from jegal.recordings.source import Source
from jegal.recordings.speech import source_audio
from jegal.spotting.attribution import NOBODY, attribute_words
from jegal.spotting.results import Match, SpottedWord
from jegal.spotting.strokes import Strokes, find_strokes
from jegal.spotting.word_vectors import embed_alone, reference_words
from jegal.transcripts.word import Word, word_spans

PAST_THE_END = "the recording has ended"
NO_ONE = "nobody is in view"
NO_SPEAKER = "nobody in view is plainly the speaker"
NO_HANDS = "the hands are out of view"
_MAX_WORD_FRAMES = 10 * FRAME_RATE  # a longer word has absorbed a pause
MIN_SEEN_SHARE = 0.25  # of the frames near a word: hands may come into view just to gesture


class WordScorer:
    def __init__(
        self, encoder: ArrayEncoder, source: Source, cast: Cast, person: str | None, beats: bool
    ) -> None:
        self._encoder, self._source, self._cast, self._person = encoder, source, cast, person
        self._beats = beats

    @cached_property
    def _reference(self) -> np.ndarray:
        return reference_words(self._encoder)

    def __call__(
        self, scene: Scene, targets: Sequence[Word], others: Sequence[Word]
    ) -> list[SpottedWord]:
        """Score `targets`, for a threshold to judge. `others` are the words around them."""
        words = sorted({*targets, *others}, key=lambda word: (word.start, word.end, word.text))
        spans, first = bounded_spans(words), scene.frames.start
        audio = source_audio(self._source, first, scene.frames.stop)
        vectors = embed_alone(self._encoder, words, audio if self._beats else None, first)

        @cache  # on demand, so that a listener costs no network
        def strokes(seen: Appearance) -> Strokes:
            frames, idle = self._cast.embed(seen), seen.idle(self._cast.min_activity)
            return find_strokes(frames, vectors, spans - seen.first, self._reference, idle)

        owners = attribute_words(
            scene, spans, audio, lambda seen: strokes(seen).score, self._source.face, self._person
        )
        hands = cache(Appearance.hands_in_view)

        def judged(word: Word, index: int) -> SpottedWord:
            start, stop = spans[index]
            if start >= scene.frames.stop:
                return unseen(word, PAST_THE_END)
            if owners[index] == NOBODY:
                anyone = any(seen.first < stop and start < seen.stop for seen in scene.appearances)
                return unseen(word, NO_SPEAKER if anyone else NO_ONE)
            seen = scene.appearances[owners[index]]
            near = (spans[index] - seen.first + [-TOLERANCE_FRAMES, TOLERANCE_FRAMES]).clip(0)
            if hands(seen)[slice(*near)].mean() < MIN_SEEN_SHARE:
                return unseen(word, NO_HANDS, seen.person)
            return _scored(word, seen, Strokes(*(each[index] for each in strokes(seen))))

        places = {word: index for index, word in enumerate(words)}
        return [judged(word, places[word]) for word in targets]


def bounded_spans(words: Sequence[Word]) -> np.ndarray:
    spans = word_spans(words)
    return np.minimum(spans, spans[:, :1] + _MAX_WORD_FRAMES)


def unseen(word: Word, reason: str, person: str | None = None) -> SpottedWord:
    return SpottedWord(**_spoken(word), person=person, reason=reason)


def _scored(word: Word, seen: Appearance, found: Strokes) -> SpottedWord:
    box = None
    if seen.track:
        shares = seen.track.framing.boxes[found.stroke] / np.tile(seen.track.frame_size, 2)
        box = tuple(shares.clip(0, 1).tolist())
    start, end, stroke = (
        int(seen.first + frame) / FRAME_RATE for frame in (found.first, found.stop, found.stroke)
    )
    match = Match(start, end, stroke, found.curve.copy(), box)
    score = round(float(found.score), 2)
    return SpottedWord(**_spoken(word), person=seen.person, score=score, match=match)


def _spoken(word: Word) -> dict[str, Any]:
    return {
        "text": word.text,
        "start": round(float(word.start), 3),
        "end": round(float(word.end), 3),
    }
