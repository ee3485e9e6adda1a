"""Who speaks when, from gestures and sound alone. Neither faces nor words are used."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jegal.diarisation.turn_taking import FAR_SHIFTS, evidence, speaker_probabilities
from jegal.inference.synchrony import Synchrony, agreement
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.recordings.recording import Recording
from jegal.recordings.tracks import Chunk, Gap, PersonTrack, no_person
from jegal.speech.voice import voiced_spans

log = logging.getLogger(__name__)

NOBODY, UNKNOWN = "nobody", "unknown"
DEFAULT_CONFIDENCE = 0.7
_MARGIN_FRAMES = 10 * FRAME_RATE  # of a chunk, so that a turn is heard on both sides of its edge
# Given to the voice detector at a time, and the silence that is put before each piece.
_VOICE_FRAMES, _QUIET_FRAMES = 10 * FRAME_RATE, 12
_MIN_PAUSE_FRAMES = 5


class Turn(NamedTuple):
    start: float  # seconds in the file
    end: float
    speaker: str  # "person 1" and so on, NOBODY or UNKNOWN
    confidence: float | None  # of a person: the mean probability that they speak


class Place(NamedTuple):
    """Where a person is in a video, from frame `first`. Boxes are left, top, right and bottom."""

    person: str
    first: int
    boxes: np.ndarray  # [T, 4], in pixels
    heads: np.ndarray  # [T, 3]: x, y and size


@dataclass(frozen=True)
class Speaking:
    turns: list[Turn]  # in order, and covering the whole recording
    people: list[str]  # everyone who was seen
    places: list[Place] = field(repr=False)


def find_turns(synchrony: Synchrony, recording: Recording, confidence: float) -> Speaking:
    """A person is named where the probability that they speak is at least `confidence`."""
    answers: list[tuple[str, float]] = []  # one for each frame
    people: dict[str, None] = {}
    places: list[Place] = []
    gaps: list[Gap] = []
    for chunk in recording.chunks(_MARGIN_FRAMES + synchrony.visual.margin):
        frames = chunk.frames
        heard = range(max(0, frames.start - _MARGIN_FRAMES), frames.stop + _MARGIN_FRAMES)
        tracks, audio = [t for t in chunk.tracks if t.within(heard)], recording.audio(heard)
        assert audio is not None
        found = _answers(synchrony, tracks, heard, audio, confidence)
        answers += found[frames.start - heard.start :][: len(frames)]
        people |= dict.fromkeys(track.person for track in tracks)
        places += _places(chunk)
        gaps += chunk.gaps
    if not people:
        log.warning("%s.", no_person(recording.name, gaps).replace("no", "No", 1))
    return Speaking(list(_turns(answers)), sorted(people, key=lambda p: (len(p), p)), places)


def _answers(
    synchrony: Synchrony,
    tracks: list[PersonTrack],
    heard: range,
    audio: np.ndarray,
    confidence: float,
) -> list[tuple[str, float]]:
    voiced = _voiced_frames(audio, len(heard))
    people = sorted({track.person for track in tracks})
    evidences = np.zeros((len(heard), len(people)))
    present = np.zeros((len(heard), len(people) + 1), bool)
    sound = synchrony.encode_audio(audio, heard.start) if people and voiced.any() else None
    for track in tracks:
        frames, column = track.within(heard), people.index(track.person)
        rows = slice(frames.start - heard.start, frames.stop - heard.start)
        counted = voiced[rows] & track.hands_in_view()[track.rows(frames)]
        present[rows, column] = True
        if sound is not None and counted.any():
            motion = synchrony.encode_track(track, frames)
            scores = agreement(motion, sound, [0, *FAR_SHIFTS], rows.start)
            evidences[rows, column] = evidence(scores[:, 0], scores[:, 1:], counted)
    probabilities = speaker_probabilities(evidences, voiced) * present
    highest, likeliest = probabilities.max(1), np.array([*people, UNKNOWN])[probabilities.argmax(1)]
    names = np.where(voiced, np.where(highest >= confidence, likeliest, UNKNOWN), NOBODY)
    return list(zip(names.tolist(), highest.tolist(), strict=True))


def _voiced_frames(audio: np.ndarray, frames: int) -> np.ndarray:
    """bool [frames]. Without leading silence, the detector may take an unusual voice for noise."""
    voiced = np.zeros(frames, bool)
    for start in range(0, frames, _VOICE_FRAMES):
        sound = audio[start * SAMPLES_PER_FRAME :][: _VOICE_FRAMES * SAMPLES_PER_FRAME]
        for span in voiced_spans(np.pad(sound, (_QUIET_FRAMES * SAMPLES_PER_FRAME, 0))):
            first, stop = (max(0, round(n / SAMPLES_PER_FRAME) - _QUIET_FRAMES) for n in span)
            voiced[start + first : start + stop] = True
    for first, stop in true_runs(~voiced):
        voiced[first:stop] = first > 0 and stop < frames and stop - first < _MIN_PAUSE_FRAMES
    return voiced


def _places(chunk: Chunk) -> Iterator[Place]:
    for track in chunk.tracks:
        if track.video and (frames := track.within(chunk.frames)):
            part = track.video.part(frames.start, frames.stop)
            yield Place(track.person, frames.start, part.framing.boxes.copy(), part.heads.copy())


def _turns(answers: list[tuple[str, float]]) -> Iterator[Turn]:
    first = 0
    for speaker, run in groupby(answers, key=lambda answer: answer[0]):
        probabilities = [probability for _, probability in run]
        confidence = (
            None if speaker in (NOBODY, UNKNOWN) else round(float(np.mean(probabilities)), 3)
        )
        yield Turn(
            first / FRAME_RATE, (first + len(probabilities)) / FRAME_RATE, speaker, confidence
        )
        first += len(probabilities)
