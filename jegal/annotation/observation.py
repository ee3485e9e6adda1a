"""All that annotation needs of a recording, in a form small enough to keep for many."""

import logging
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jegal.annotation.wrists import POINTS_READ, Wrists
from jegal.errors import JegalError
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.speakers import find_speakers
from jegal.recordings.speech import given_transcript
from jegal.recordings.tracks import Gap, no_person
from jegal.speech.transcriber import Transcriber
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


class Arms(NamedTuple):
    """One person track."""

    person: str
    wrists: Wrists


@dataclass(frozen=True)
class Observation:
    source: Source
    tracks: list[Arms]
    frames: range  # those that were looked at
    words: list[Word]
    turns: dict[str, list[range]]  # the frames in which each person is the speaker
    array: np.ndarray | None = field(default=None, repr=False)  # if not from a file


def observe(recording: Recording, transcriber: Transcriber | None, transcribe: bool) -> Observation:
    """Words need a `transcriber`. Speech with no text is transcribed only with `transcribe`."""
    if recording.motion is not None and recording.motion.layout is None:
        raise JegalError(f"{recording.name} holds features, and gestures are found in keypoints")
    poses: list[tuple[str, int, list[np.ndarray]]] = []  # person, first frame and pieces
    continuing: dict[str, list[np.ndarray]] = {}
    turns: dict[str, list[range]] = {}
    gaps, stop = list[Gap](), recording.frames.start
    for chunk in recording.chunks(margin=1):  # the margin shows which tracks continue
        stop, before, continuing = chunk.frames.stop, continuing, {}
        for track in chunk.tracks:
            if not (frames := track.within(chunk.frames)):
                continue
            pieces = before.get(track.person) if track.first < frames.start else None
            if pieces is None:
                poses.append((track.person, frames.start, pieces := []))
            pieces.append(track.motion[track.rows(frames), :POINTS_READ].copy())
            if track.stop > stop:
                continuing[track.person] = pieces
        filmed = any(track.video for track in chunk.tracks)
        audio = recording.audio(chunk.frames) if filmed else None
        for track, frames in find_speakers(chunk, audio, recording.source).turns:
            turns.setdefault(track.person, []).append(frames)
        gaps += chunk.gaps
    if not poses:
        raise JegalError(no_person(recording.name, gaps))
    tracks = [Arms(who, Wrists.of(_joined(pieces), first)) for who, first, pieces in poses]
    words = _words(recording, transcriber, transcribe) if transcriber else []
    return Observation(recording.source, tracks, range(recording.frames.start, stop), words, turns)


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    """It empties `pieces`, so that a long track is not held twice."""
    whole = np.concatenate(pieces)
    pieces.clear()
    return whole


def _words(recording: Recording, transcriber: Transcriber, transcribe: bool) -> list[Word]:
    """An unusable transcript is not an error here, since finding gestures needs no words."""
    try:
        if transcribe or given_transcript(recording.source):
            words = recording.speech(transcriber).words
            return sorted((w for w in words if not math.isnan(w.start)), key=lambda w: w.start)
    except JegalError as error:
        log.warning("The gestures of %s are given without words: %s", recording.name, error)
    return []
