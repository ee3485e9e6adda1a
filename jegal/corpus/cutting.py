"""One part of one recording → corpus rows, and the reason for whatever is left out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from jegal.corpus.format import AUDIO_TYPE
from jegal.corpus.probing import ProbeResult
from jegal.corpus.writing import Dropped
from jegal.errors import JegalError
from jegal.keypoints.activity import true_runs
from jegal.keypoints.layouts import Layout, select
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME, to_frames
from jegal.media.video import encode_frames
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.recordings.speakers import Turn, find_speakers
from jegal.recordings.speech import Speech, middle, why_no_words
from jegal.recordings.tracks import PersonTrack
from jegal.settings import PreprocessSettings
from jegal.transcripts.word import Word

PART_FRAMES = 3000  # a multiple of the tracker's segments, so no frame is worked on twice
MAX_TRACK_FRAMES = 750  # so a clip's keypoints and its sound lie within one range request
MAX_UNTIMED_FRAMES, MAX_UNTIMED_WORDS = 1500, 200


@dataclass(frozen=True)
class Part:
    """A stretch that one worker turns into rows. Tracks end at its borders."""

    source: Source
    key: str
    probe: ProbeResult
    first: int
    stop: int | None
    words: str | None = None  # the speech model's `Speech` as JSON, once that has run

    @property
    def id(self) -> str:
        return f"{self.key}/{self.first}"

    @property
    def is_whole(self) -> bool:
        return (self.first, self.stop) == (self.probe.first, self.probe.stop)

    @property
    def seconds(self) -> float:
        """For progress and time limits. An unknown length counts as an hour."""
        stop = self.stop or self.probe.expected_stop
        return max(1, stop - self.first) / FRAME_RATE if stop else 3600.0

    @property
    def for_speech(self) -> "Part":
        """The part whose words are found together with this one's."""
        whole = replace(self, first=self.probe.first, stop=self.probe.stop)
        return whole if self.probe.one_text else self


def plan_parts(source: Source, key: str, probe: ProbeResult) -> list[Part]:
    """On a fixed grid. The last part runs to the true end, whatever the header said."""
    end = (probe.expected_stop or 0) if probe.timed else 0
    grid = range(PART_FRAMES, end - PART_FRAMES // 4, PART_FRAMES)
    firsts = [probe.first, *(border for border in grid if border > probe.first)]
    stops = [*firsts[1:], probe.stop]
    return [Part(source, key, probe, *span) for span in zip(firsts, stops, strict=True)]


class Cutter:
    def __init__(self, settings: PreprocessSettings, layout: Layout) -> None:
        """Keypoints are stored in `layout`."""
        self._settings, self._layout = settings, layout
        self._view = View(settings.hands, layout, bool(settings.crops))

    def cut(self, part: Part, speech: Speech) -> Iterator[dict[str, Any] | Dropped]:
        if not speech.words and not part.probe.wordless:
            reason = why_no_words(part.source, part.first, part.stop)
            yield _dropped(part.first, part.stop or part.probe.expected_stop, reason)
            return
        recording = Recording(part.source, self._view)
        chunk = recording.chunk(range(part.first, part.stop or recording.frames.stop))
        if not chunk.frames and part.first == part.probe.first:
            raise JegalError(f"{recording.name}: `start` is at or past its end")
        audio = None if recording.is_silent() else recording.audio(chunk.frames)
        turns, unclear, _ = find_speakers(chunk, audio, part.source)
        yield from (_dropped(*gap) for gap in (*chunk.gaps, *unclear))
        if not part.probe.timed:
            yield from self._whole_clip(part, turns, speech)
            return
        speech = speech._replace(words=_within(speech.words, part.first, part.stop or math.inf))
        for turn in turns:
            yield from self._timed_tracks(part, *turn, speech, audio)

    def _whole_clip(
        self, part: Part, turns: list[Turn], speech: Speech
    ) -> Iterator[dict[str, Any] | Dropped]:
        for rank, (track, frames) in enumerate(sorted(turns, key=lambda turn: -len(turn[1]))):
            if rank:
                reason = "text without times is kept with the longest shot only"
                yield _dropped(frames.start, frames.stop, reason)
            elif len(frames) > MAX_UNTIMED_FRAMES or len(speech.words) > MAX_UNTIMED_WORDS:
                raise JegalError(
                    f"text without sound or word times is limited to {MAX_UNTIMED_WORDS} words "
                    f"and {MAX_UNTIMED_FRAMES // FRAME_RATE} s: cut the clip, or add word times"
                )
            else:
                words = [{"text": word.text} for word in speech.words]
                yield self._row(part, track, frames, speech.language, words, None)

    def _timed_tracks(
        self, part: Part, track: PersonTrack, turn: range, speech: Speech, audio: np.ndarray | None
    ) -> Iterator[dict[str, Any] | Dropped]:
        spoken = replace(track, first=turn.start, motion=track.motion[track.rows(turn)])
        idle = spoken.idle(self._settings.min_activity)
        for first, stop in true_runs(idle):
            reason = "too little gesture: the arms are still or out of view"
            yield _dropped(turn.start + first, turn.start + stop, reason)
        for span in ((turn.start + first, turn.start + stop) for first, stop in true_runs(~idle)):
            for first, stop in _cut_between_words(*span, _within(speech.words, *span)):
                words = [_clamped(word, first, stop) for word in _within(speech.words, first, stop)]
                if words or part.probe.wordless:
                    yield self._row(part, track, range(first, stop), speech.language, words, audio)
                else:
                    yield _dropped(first, stop, "no word is spoken while the person is in view")

    def _row(
        self,
        part: Part,
        track: PersonTrack,
        frames: range,
        language: str | None,
        words: Sequence[dict[str, Any]],
        audio: np.ndarray | None,
    ) -> dict[str, Any]:
        motion, sound = track.motion[track.rows(frames)], None
        if track.layout:
            motion = select(motion, track.layout, self._layout)
        if audio is not None:
            samples = len(frames) * SAMPLES_PER_FRAME
            heard = audio[(frames.start - part.first) * SAMPLES_PER_FRAME :][:samples]
            sound = np.pad(heard, (0, samples - len(heard))).astype(AUDIO_TYPE).tobytes()
        return {
            "source": part.key,
            "video": part.source.name,
            "start": frames.start / FRAME_RATE,
            "end": frames.stop / FRAME_RATE,
            "fingerprint": part.probe.fingerprint,
            "language": language,
            "words": words,
            "has_audio": sound is not None,
            "motion_shape": motion.shape[1:],
            "motion": motion.ravel(),
            "audio": sound,
            **self._crops(track, frames),
        }

    def _crops(self, track: PersonTrack, frames: range) -> dict[str, Any]:
        if not (self._settings.crops and track.crops and track.video):
            return {"crops": None, "crop_boxes": None}
        return {
            "crops": encode_frames(track.crops(frames, self._settings.crops == "steady")),
            "crop_boxes": track.video.framing.boxes[track.rows(frames)].astype(np.float32).ravel(),
        }


def _within(words: Sequence[Word], first: int, stop: float) -> list[Word]:
    inside = (word for word in words if first <= middle(word) * FRAME_RATE < stop)
    return sorted(inside, key=lambda word: word.start)


def _clamped(word: Word, first: int, stop: int) -> dict[str, Any]:
    """Inside the track, and at least a frame long."""
    start = min(max(word.start, first / FRAME_RATE), (stop - 1) / FRAME_RATE)
    end = min(max(word.end, start + 1 / FRAME_RATE), stop / FRAME_RATE)
    return Word(word.text, round(start, 4), round(end, 4))._asdict()


def _cut_between_words(first: int, stop: int, words: Sequence[Word]) -> list[tuple[int, int]]:
    """About equal pieces. A cut that would fall inside a word moves to the word's start."""
    pieces = -(-(stop - first) // MAX_TRACK_FRAMES)
    borders = np.linspace(first, stop, pieces + 1).round().astype(int).tolist()
    for index, border in enumerate(borders[1:-1], 1):
        split = (to_frames(w.start) for w in words if w.start < border / FRAME_RATE < w.end)
        borders[index] = max(next(split, border), border - FRAME_RATE)
    return list(pairwise(borders))


def _dropped(first: int, stop: int | None, reason: str) -> Dropped:
    return Dropped(first / FRAME_RATE, max(first, stop or first) / FRAME_RATE, reason)
