"""One part of one recording → corpus rows, and the reason for whatever is left out."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jegal.corpus.format import AUDIO_TYPE
from jegal.corpus.probing import ProbeResult
from jegal.corpus.writing import Dropped
from jegal.errors import JegalError
from jegal.keypoints.activity import active_spans, true_runs
from jegal.keypoints.arrays import finite_motion, read_motion
from jegal.keypoints.layouts import implied_by
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME, to_frames
from jegal.recordings.source import Source, main_file
from jegal.recordings.speech import Speech, middle, source_audio
from jegal.settings import PreprocessSettings
from jegal.transcripts.word import Word

if TYPE_CHECKING:
    from jegal.tracking.tracker import PersonTrack, PersonTracker

PART_FRAMES = 3000  # a multiple of the tracker's segments, so no frame is worked on twice
MAX_TRACK_FRAMES = 750  # a training clip's row is read whole
MAX_UNTIMED_FRAMES, MAX_UNTIMED_WORDS = 1500, 200


@dataclass(frozen=True)
class Part:
    """A stretch that one worker turns into rows. Tracks end at its borders."""

    source: Source
    key: str
    probe: ProbeResult
    first: int
    stop: int | None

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


class _Motion(NamedTuple):
    first: int
    values: np.ndarray
    crops: Callable[[int, int], dict[str, Any]] | None = None


def plan_parts(source: Source, key: str, probe: ProbeResult) -> list[Part]:
    """On a fixed grid. The last part runs to the true end, whatever the header said."""
    end = (probe.expected_stop or 0) if probe.timed else 0
    grid = range(PART_FRAMES, end - PART_FRAMES // 4, PART_FRAMES)
    firsts = [probe.first, *(border for border in grid if border > probe.first)]
    stops = [*firsts[1:], probe.stop]
    return [Part(source, key, probe, *span) for span in zip(firsts, stops, strict=True)]


class Cutter:
    def __init__(self, settings: PreprocessSettings) -> None:
        self.settings = settings

    @cached_property
    def _tracker(self) -> "PersonTracker":
        from jegal.tracking.tracker import PersonTracker  # arrays need no vision libraries

        return PersonTracker(self.settings.hands)

    def cut(self, part: Part, speech: Speech) -> Iterator[dict[str, Any] | Dropped]:
        source = part.source
        if not speech.words and not part.probe.wordless:
            yield _dropped(part.first, part.stop or part.probe.expected_stop, "no speech was found")
            return
        audio = source_audio(source, part.first, part.stop)
        with ExitStack() as stack:
            if source.keypoints or source.features:
                values = read_motion(main_file(source))[part.first : part.stop]
                if not len(values):
                    raise JegalError(f"{source.name}: `start` is at or past its end")
                motions = [_Motion(part.first, finite_motion(values, source.name))]
            else:
                path = stack.enter_context(main_file(source).local_copy())
                motions, dropped = self._follow_speaker(path, part, audio)
                yield from dropped
            if not part.probe.timed:
                yield from self._whole_clip(part, motions, speech)
                return
            speech = speech._replace(words=_within(speech.words, part.first, part.stop or math.inf))
            for motion in motions:
                yield from self._timed_tracks(part, motion, speech, audio)

    def _follow_speaker(
        self, path: Path, part: Part, audio: np.ndarray | None
    ) -> tuple[list[_Motion], list[Dropped]]:
        from jegal.media.video import encode_frames
        from jegal.tracking.active_speaker import speaking_parts
        from jegal.tracking.crops import masked_crops

        def motion(track: "PersonTrack") -> _Motion:
            def crops(first: int, stop: int) -> dict[str, Any]:
                piece = track.part(first, stop)
                boxes = piece.framing.boxes.astype(np.float32).ravel()
                frames = masked_crops(path, piece, self.settings.crops == "steady")
                return {"crops": encode_frames(frames), "crop_boxes": boxes}

            return _Motion(track.first, track.keypoints, crops if self.settings.crops else None)

        frames, tracks = self._tracker.follow(path, part.first, part.stop)
        if not frames and part.first == part.probe.first:
            raise JegalError(f"{part.source.name}: the video has no frames from `start` on")
        spoken, unclear = speaking_parts(tracks, audio, part.first, part.source.face)
        seen = [(track.first, track.stop) for track in tracks]
        empty = [(*gap, "no person is in view") for gap in _gaps(seen, frames.start, frames.stop)]
        return [motion(track) for track in spoken], [_dropped(*gap) for gap in empty + unclear]

    def _whole_clip(
        self, part: Part, motions: list[_Motion], speech: Speech
    ) -> Iterator[dict[str, Any] | Dropped]:
        for rank, motion in enumerate(sorted(motions, key=lambda motion: -len(motion.values))):
            span = motion.first, motion.first + len(motion.values)
            if rank:
                yield _dropped(*span, "text without times is kept with the longest shot only")
            elif len(motion.values) > MAX_UNTIMED_FRAMES or len(speech.words) > MAX_UNTIMED_WORDS:
                raise JegalError(
                    f"text without sound or word times is limited to {MAX_UNTIMED_WORDS} words "
                    f"and {MAX_UNTIMED_FRAMES // FRAME_RATE} s: cut the clip, or add word times"
                )
            else:
                words = [{"text": word.text} for word in speech.words]
                yield _row(part, motion, *span, speech.language, words, None)

    def _timed_tracks(
        self, part: Part, motion: _Motion, speech: Speech, audio: np.ndarray | None
    ) -> Iterator[dict[str, Any] | Dropped]:
        whole = motion.first, motion.first + len(motion.values)
        active = [whole]
        if motion.values.ndim == 3:  # a user's features have no known unit of speed
            spans = active_spans(
                motion.values, self.settings.min_activity, implied_by(motion.values.shape[1])
            )
            active = [(motion.first + first, motion.first + stop) for first, stop in spans]
        for gap in _gaps(active, *whole):
            yield _dropped(*gap, "too little gesture: the arms are still or out of view")
        for span in active:
            for first, stop in _cut_between_words(*span, _within(speech.words, *span)):
                words = [_clamped(word, first, stop) for word in _within(speech.words, first, stop)]
                if words or part.probe.wordless:
                    yield _row(part, motion, first, stop, speech.language, words, audio)
                else:
                    yield _dropped(first, stop, "no word is spoken while the person is in view")


def _row(
    part: Part,
    motion: _Motion,
    first: int,
    stop: int,
    language: str | None,
    words: Sequence[dict[str, Any]],
    audio: np.ndarray | None,
) -> dict[str, Any]:
    source, sound = part.source, None
    if audio is not None:
        samples = (stop - first) * SAMPLES_PER_FRAME
        heard = audio[(first - part.first) * SAMPLES_PER_FRAME :][:samples]
        sound = np.pad(heard, (0, samples - len(heard))).astype(AUDIO_TYPE).tobytes()
    return {
        "source": part.key,
        "video": source.name,
        "start": first / FRAME_RATE,
        "end": stop / FRAME_RATE,
        "fingerprint": part.probe.fingerprint,
        "language": language,
        "words": words,
        "has_audio": sound is not None,
        "motion_shape": motion.values.shape[1:],
        "motion": motion.values[first - motion.first : stop - motion.first].ravel(),
        "audio": sound,
        **(motion.crops(first, stop) if motion.crops else {"crops": None, "crop_boxes": None}),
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


def _gaps(spans: Sequence[tuple[int, int]], first: int, stop: int) -> list[tuple[int, int]]:
    uncovered = np.ones(max(0, stop - first), dtype=bool)
    for begin, end in spans:
        uncovered[begin - first : end - first] = False
    return [(first + begin, first + end) for begin, end in true_runs(uncovered)]


def _dropped(first: int, stop: int | None, reason: str) -> Dropped:
    return Dropped(first / FRAME_RATE, max(first, stop or first) / FRAME_RATE, reason)
