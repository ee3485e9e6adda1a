"""Score the words of one chunk against their speaker's gestures."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from jegal.annotation.units import CONTEXT_FRAMES as GESTURE_CONTEXT_FRAMES
from jegal.inference.model import JegalModel
from jegal.media.clock import FRAME_RATE
from jegal.metrics.spotting import TOLERANCE_FRAMES
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.tracks import Chunk, PersonTrack
from jegal.spotting.attribution import NOBODY, attribute_words
from jegal.spotting.doubt import doubt_about
from jegal.spotting.movement import Movement
from jegal.spotting.results import Match, SpottedWord
from jegal.spotting.rules import Matcher, Rule
from jegal.spotting.sentences import TOO_FEW_WORDS
from jegal.spotting.strokes import Strokes
from jegal.tracking.track import NO_PERSON
from jegal.transcripts.word import Word, word_spans

PAST_THE_END = "the recording has ended"
NO_ONE = "nobody is in view"
NO_SPEAKER = "nobody in view is plainly the speaker"
NO_HANDS = "the hands are out of view"
NO_SHOULDERS = "the shoulders are out of view"
_MAX_WORD_FRAMES = 10 * FRAME_RATE  # a longer word has absorbed a pause
MIN_SEEN_SHARE = 0.25  # of the frames near a word: hands may come into view just to gesture


def track_margin(model: JegalModel) -> int:
    """How far a track must reach beyond the frames that are scored."""
    return max(model.visual.margin, GESTURE_CONTEXT_FRAMES)


class ChunkStrokes:
    """The strokes of some words in each track of a chunk. A track is embedded when first needed."""

    def __init__(
        self,
        model: JegalModel,
        frames: range,
        matcher: Matcher,
        source: Source,
        user_threshold: bool,
    ) -> None:
        """`frames` must reach the rule's `context_frames` beyond the words."""
        self._model, self._frames, self._user_threshold = model, frames, user_threshold
        self._matcher = matcher
        self.vectors, self.strokes = cache(self._vectors), cache(self._strokes)
        self.movement = cache(self._movement)
        self.doubt = cache(lambda track: doubt_about(model.description, track, source))

    def is_believed(self, track: PersonTrack) -> bool:
        return self._user_threshold or self.doubt(track) is None

    def believed_words(self, track: PersonTrack) -> np.ndarray:
        """bool [W]"""
        return (self._user_threshold | ~self._matcher.too_few) & self.is_believed(track)

    def speaker_scores(self, track: PersonTrack) -> np.ndarray:
        """A model that cannot tell gestured words cannot tell whose they are either.

        Nor can the authors' rule, by which any frame gives its shares to some word.
        """
        if self.is_believed(track) and not self._model.description.spots_in_sentences:
            return self.strokes(track).score
        return np.zeros(len(self._matcher.too_few))

    def frames(self, track: PersonTrack) -> range:
        """The frames of the file that `vectors` gives, and from which `strokes` counts."""
        return track.within(self._frames)

    def _vectors(self, track: PersonTrack) -> np.ndarray:
        return self._model.gestures.of_track(track, self.frames(track))

    def _movement(self, track: PersonTrack) -> Movement:
        activity = self._model.settings.preprocess.min_activity
        movement = Movement.of(track, activity)
        if self._model.description.spots_in_sentences:
            # The released weights see more than the wrists, so only a long rest overrules them.
            return movement._replace(active=movement.active | ~track.idle(activity))
        return movement

    def _strokes(self, track: PersonTrack) -> Strokes:
        frames = self.frames(track)
        movement = self.movement(track).take(track.rows(frames))
        return self._matcher.strokes(self.vectors(track), frames.start, movement)


class WordScorer:
    def __init__(
        self,
        model: JegalModel,
        recording: Recording,
        spoken: Sequence[Word],
        person: str | None,
        beats: bool,
        user_threshold: bool,
    ) -> None:
        self._model, self._recording, self._person = model, recording, person
        self._user_threshold, self.rule = user_threshold, Rule(model, beats)
        self._sentences = self.rule.sentences(spoken, bounded_spans(spoken))

    def __call__(
        self, chunk: Chunk, targets: Sequence[Word], others: Sequence[Word]
    ) -> list[SpottedWord]:
        """Score `targets`, without giving verdicts. `others` are the words around them."""
        words = sorted({*targets, *others}, key=lambda word: (word.start, word.end, word.text))
        spans, audio = bounded_spans(words), self._recording.audio(chunk.frames)
        matcher = self.rule.matcher(words, spans, self._sentences, audio, chunk.frames)
        source = self._recording.source
        found = ChunkStrokes(self._model, chunk.frames, matcher, source, self._user_threshold)
        owners = attribute_words(chunk, spans, audio, found.speaker_scores, source, self._person)
        hands = cache(PersonTrack.hands_in_view)

        def scored(word: Word, index: int) -> SpottedWord:
            start, stop = spans[index]
            if start >= chunk.frames.stop:
                return unseen(word, PAST_THE_END)
            if owners[index] == NOBODY:
                return unseen(word, _why_unattributed(chunk, range(start, stop)))
            track = chunk.tracks[owners[index]]
            near = (spans[index] - track.first + [-TOLERANCE_FRAMES, TOLERANCE_FRAMES]).clip(0)
            if hands(track)[slice(*near)].mean() < MIN_SEEN_SHARE:
                return unseen(word, NO_HANDS, track.person)
            if not found.movement(track).seen[slice(*near)].any():
                return unseen(word, NO_SHOULDERS, track.person)
            stroke = Strokes(*(each[index] for each in found.strokes(track)))
            doubt = found.doubt(track) or (TOO_FEW_WORDS if matcher.too_few[index] else None)
            return _scored(word, track, found.frames(track).start, stroke, doubt)

        places = {word: index for index, word in enumerate(words)}
        return [scored(word, places[word]) for word in targets]


def _why_unattributed(chunk: Chunk, frames: range) -> str:
    if any(track.within(frames) for track in chunk.tracks):
        return NO_SPEAKER
    reasons = (why for first, stop, why in chunk.gaps if first <= frames.start < stop)
    return next((why for why in reasons if why != NO_PERSON), NO_ONE)


def bounded_spans(words: Sequence[Word]) -> np.ndarray:
    spans = word_spans(words)
    return np.minimum(spans, spans[:, :1] + _MAX_WORD_FRAMES)


def unseen(word: Word, reason: str, person: str | None = None) -> SpottedWord:
    return SpottedWord(**_spoken(word), person=person, reason=reason)


def _scored(
    word: Word, track: PersonTrack, first: int, found: Strokes, doubt: str | None
) -> SpottedWord:
    """`found` counts its frames from `first`."""
    box = None
    if track.video:
        pixels = track.video.framing.boxes[first - track.first + found.stroke]
        box = tuple((pixels / np.tile(track.video.frame_size, 2)).clip(0, 1).tolist())
    start, end, stroke = (
        int(first + frame) / FRAME_RATE for frame in (found.first, found.stop, found.stroke)
    )
    match = Match(start, end, stroke, found.curve.copy(), box)
    score = round(float(found.score), 2)
    return SpottedWord(
        **_spoken(word),
        person=track.person,
        score=score,
        match=match,
        resting=bool(found.resting),
        doubt=doubt,
    )


def _spoken(word: Word) -> dict[str, Any]:
    return {
        "text": word.text,
        "start": round(float(word.start), 3),
        "end": round(float(word.end), 3),
    }
