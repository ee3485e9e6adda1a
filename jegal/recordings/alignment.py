"""Aligning a user's text to a recording's sound, and saying what does not fit."""

import logging
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.speech.offset import MAX_OFFSET_SECONDS
from jegal.speech.transcriber import Heard, Transcriber, Utterance, speech_seconds
from jegal.transcripts.cues import Cue
from jegal.transcripts.text import split_words
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

MISMATCH = "the text does not match the speech"
_IN_STEP_SHARE = 0.9  # of the words; below it, an offset is sought
_IN_STEP_SECONDS = 0.5
_MIN_OFFSET_SECONDS = 0.8
_CHANCE_SHARE = 0.25  # up to this share of a wrong text, and of the speech, can match by chance
_WORD_SECONDS = 0.5  # the most that one word counts for, since a number aligns to any speech

Span = tuple[float, float]
AudioReader = Callable[[int, int], np.ndarray | None]  # from a first frame to a stop


@dataclass
class TextAligner:
    """For one recording. Times are seconds from the start of its file."""

    name: str
    transcriber: Transcriber
    cues: list[Cue]
    language: str | None
    offset: float = 0.0  # what is added to the cues' times
    prepared: Heard | None = None  # the result of `first_attempt`, if a batch has found it

    def first_attempt(self, audio: np.ndarray, start: float, end: float) -> Utterance:
        """What `stretch` aligns first, which for text that fits is all."""
        cues = cues_between(self.cues, start, end)
        return Utterance(audio, self.language, _moved(cues, -to_frames(start) / FRAME_RATE))

    def stretch(self, audio: np.ndarray, start: float, end: float) -> list[Word]:
        """The words between two times, whose sound is `audio`."""
        first = to_frames(start)

        def wanted(offset: float) -> list[Cue]:
            cues = _moved(self.cues, offset)
            return cues if (start, end) == (0, math.inf) else cues_between(cues, start, end)

        if not all(map(_is_timed, self.cues)):
            words = self._align(audio, first, cues_between(self.cues, start, end))
            if _is_mismatch(audio, self.cues, words):
                raise JegalError(MISMATCH)
            # A stretch may be given the text of its whole recording.
            if (start, end) == (0, math.inf) and 2 * len(words) < len(_tokens(self.cues)):
                self._report_loss(self.cues, words)
            return words

        def attempt(offset: float) -> tuple[list[Cue], list[Word]]:
            cues = wanted(offset)
            # A cue that a border cuts is expected to lose words.
            whole = [c for c in cues if _span(c)[1] <= end and (not start or start <= _span(c)[0])]
            return whole, self._align(audio, first, cues_between(cues, start, end))

        cues, words = self._in_step(attempt, lambda: (audio, first))
        if _is_mismatch(audio, cues, words):
            if len(cues) == len(self.cues):
                raise JegalError(MISMATCH)
            words = []  # only chance matches; the recording's other parts may still fit
        self._report_loss(cues, words)
        return words

    def passages(self, runs: Sequence[Sequence[Cue]], read_audio: AudioReader) -> list[Word]:
        """The words of some runs of the timed cues, at the cost of their sound alone."""
        all_cues, all_words = [], []
        for run in runs:
            cues, words = self._passage(run, read_audio)
            all_cues += cues
            all_words += words
        self._report_loss(all_cues, all_words)
        return all_words

    def _passage(self, run: Sequence[Cue], read_audio: AudioReader) -> tuple[list[Cue], list[Word]]:
        def sound(cues: Sequence[Cue], margin: float) -> tuple[np.ndarray, int]:
            start, end = _extent(cues)
            first, stop = (max(0, to_frames(time)) for time in (start - margin, end + margin))
            audio = read_audio(first, stop) if first < stop else None
            return np.zeros(0, np.int16) if audio is None else audio, first

        def attempt(offset: float) -> tuple[list[Cue], list[Word]]:
            cues = _moved(run, offset)
            return cues, self._align(*sound(cues, 1), cues)

        return self._in_step(attempt, lambda: sound(run, MAX_OFFSET_SECONDS))

    def _in_step(
        self,
        attempt: Callable[[float], tuple[list[Cue], list[Word]]],
        sound: Callable[[], tuple[np.ndarray, int]],
    ) -> tuple[list[Cue], list[Word]]:
        """Align at the current offset. If that fits badly, estimate a better one and try again."""
        cues, words = attempt(self.offset)
        fitting = _count_in_step(cues, words)
        if words and fitting >= _IN_STEP_SHARE * len(_tokens(cues)):
            return cues, words
        audio, first = sound()
        nearby = _moved(self.cues, -first / FRAME_RATE)
        offset = self.transcriber.find_offset(audio, nearby, self.language)
        if offset is None or abs(offset - self.offset) < _MIN_OFFSET_SECONDS:
            return cues, words
        moved_cues, moved_words = attempt(offset)
        if not moved_words or _count_in_step(moved_cues, moved_words) <= fitting:
            return cues, words
        self.offset = offset
        log.warning(
            "%s: from %.0f to %.0f s the subtitles come %.1f s too %s, and were moved to fit.",
            self.name, moved_words[0].start, moved_words[-1].end, abs(offset),
            "early" if offset > 0 else "late",
        )  # fmt: skip
        return moved_cues, moved_words

    def _align(self, audio: np.ndarray, first: int, cues: list[Cue]) -> list[Word]:
        shift = first / FRAME_RATE
        heard, self.prepared = self.prepared, None
        heard = heard or self.transcriber.align(audio, _moved(cues, -shift), self.language)
        words, self.language = heard
        return [Word(text, start + shift, end + shift) for text, start, end in words]

    def _report_loss(self, cues: list[Cue], words: list[Word]) -> None:
        written = _tokens(cues)
        if lost := Counter(written) - Counter(word.text for word in words):
            start, end = _extent(cues)
            log.warning(
                "%s: %d of the text's %d words%s are left out, as they were not heard: %s.",
                self.name, lost.total(), len(written),
                f" from {max(0, start):.0f} to {max(0, end):.0f} s" if math.isfinite(end) else "",
                ", ".join(map(repr, list(lost)[:5])) + " and others" * (len(lost) > 5),
            )  # fmt: skip


def cues_between(cues: Sequence[Cue], start: float, end: float) -> list[Cue]:
    """Those that overlap the stretch, and those that have no times."""
    return [c for c in cues if not _is_timed(c) or (_span(c)[0] < end and start < _span(c)[1])]


def _is_mismatch(audio: np.ndarray, cues: Sequence[Cue], words: Sequence[Word]) -> bool:
    """Whether little of the text was aligned, and it also covers little of the speech."""
    if len(words) >= _CHANCE_SHARE * len(_tokens(cues)):
        return False
    matched = sum(min(word.end - word.start, _WORD_SECONDS) for word in words)
    return matched < _CHANCE_SHARE * speech_seconds(audio)


def _count_in_step(cues: Sequence[Cue], words: Sequence[Word]) -> int:
    """How many of the cues' words were aligned within the time of their own cue."""
    times = defaultdict(list)
    for word in words:
        times[word.text].append((word.start + word.end) / 2)
    count = 0
    for cue in cues:
        start, end = _span(cue)
        for token in split_words(cue.text):
            found = times[token]
            place = bisect_left(found, start - _IN_STEP_SECONDS)
            count += place < len(found) and found[place] <= end + _IN_STEP_SECONDS
    return count


def _moved(cues: Sequence[Cue], seconds: float) -> list[Cue]:
    def moved(time: float | None) -> float | None:
        return None if time is None else time + seconds

    return [cue._replace(start=moved(cue.start), end=moved(cue.end)) for cue in cues]


def _tokens(cues: Sequence[Cue]) -> list[str]:
    return [token for cue in cues for token in split_words(cue.text)]


def _is_timed(cue: Cue) -> bool:
    return cue.start is not None and cue.end is not None


def _span(cue: Cue) -> Span:
    return cue.start or 0.0, math.inf if cue.end is None else cue.end


def _extent(cues: Sequence[Cue]) -> Span:
    starts, ends = zip(*map(_span, cues), strict=True)
    return min(starts), max(ends)
