"""Who speaks when, from jaws, gestures and the sound. No words are needed."""

import logging
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jegal.diarisation.cues import Cues
from jegal.diarisation.measuring import measure_cues, without_head
from jegal.diarisation.results import NOBODY, UNKNOWN, Evidence, Place, Speaking, Turn
from jegal.diarisation.turn_taking import speaker_probabilities
from jegal.diarisation.voices import Voices, spectrogram
from jegal.inference.synchrony import Synchrony
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.recordings.recording import Recording
from jegal.recordings.tracks import Chunk, Gap, PersonTrack, no_person
from jegal.speech.voice import voiced_spans

log = logging.getLogger(__name__)

_MARGIN_FRAMES = 10 * FRAME_RATE  # of a chunk, so that a turn is heard on both sides of its edge
# Given to the voice detector at a time, and the silence that is put before each piece.
_VOICE_FRAMES, _QUIET_FRAMES = 10 * FRAME_RATE, 12
_MIN_PAUSE_FRAMES = 5
_AGREEMENT_OF_A_FACE, _AGREEMENT_WITHOUT_A_FACE = 1.5, 2.5  # in standard deviations


class Answers(NamedTuple):
    """For each frame."""

    speakers: np.ndarray
    probabilities: np.ndarray
    by_jaw: np.ndarray


def find_turns(
    synchrony: Synchrony, recording: Recording, confidence: float, evidence: Evidence
) -> Speaking:
    """A person is named where the probability that they speak is at least `confidence`."""
    recording.require_sound()
    answers: list[Answers] = []
    people: dict[str, None] = {}
    places: list[Place] = []
    gaps: list[Gap] = []
    for chunk in recording.chunks(_MARGIN_FRAMES + synchrony.visual.margin):
        frames = chunk.frames
        heard = range(max(0, frames.start - _MARGIN_FRAMES), frames.stop + _MARGIN_FRAMES)
        tracks, audio = [t for t in chunk.tracks if t.within(heard)], recording.audio(heard)
        assert audio is not None
        if evidence == "gestures":
            tracks = [without_head(track, recording.name) for track in tracks]
        found = attribute_speech(synchrony, tracks, heard, audio, confidence)
        answers.append(Answers(*(a[frames.start - heard.start :][: len(frames)] for a in found)))
        people |= dict.fromkeys(track.person for track in tracks)
        places += _places(chunk)
        gaps += chunk.gaps
    if not people:
        log.warning("%s.", no_person(recording.name, gaps).replace("no", "No", 1))
    whole = Answers(*map(np.concatenate, zip(*answers, strict=True)))
    turns = list(_turns(whole, recording.frames.start))
    return Speaking(turns, sorted(people, key=lambda p: (len(p), p)), places)


def attribute_speech(
    synchrony: Synchrony,
    tracks: list[PersonTrack],
    heard: range,
    audio: np.ndarray,
    confidence: float,
) -> Answers:
    """Who of `tracks` speaks in each frame of `heard`, with which `audio` starts."""
    voiced = _voiced_frames(audio, len(heard))
    people = sorted({track.person for track in tracks})
    if not people or not voiced.any():
        nothing = np.zeros(len(heard))
        return Answers(np.where(voiced, UNKNOWN, NOBODY), nothing, nothing > 0)
    mel = spectrogram(audio, len(heard))
    sound = synchrony.encode_audio(audio, heard.start)
    cues = measure_cues(synchrony, tracks, people, heard, sound, mel, voiced)
    probabilities = speaker_probabilities(cues, voiced, Voices(mel, voiced))
    return choose_speakers(people, probabilities, cues, voiced, confidence)


def choose_speakers(
    people: list[str], probabilities: np.ndarray, cues: Cues, voiced: np.ndarray, confidence: float
) -> Answers:
    """From `probabilities` [T, people + 1], of which the last are of someone unseen."""
    seen = probabilities[:, :-1] * cues.present
    highest, by_jaw = seen.max(1), np.zeros(len(voiced), bool)
    named = voiced & (highest >= confidence) & (highest >= 1 - seen.sum(1))
    speakers = np.where(voiced, UNKNOWN, NOBODY).astype(object)
    for column, person in enumerate(people):
        speaks, shows = named & (seen.argmax(1) == column), cues.face_shows[:, column]
        # No face is found in profile, and one can be found over a covered mouth. So the jaw is
        # given as the evidence only if it follows the sound.
        follows = np.zeros(len(voiced), bool)
        for frames, needed in ((shows, _AGREEMENT_OF_A_FACE), (~shows, _AGREEMENT_WITHOUT_A_FACE)):
            jaw = cues.jaw[speaks & frames, column]
            follows[frames] = jaw.sum() > needed * np.sqrt(len(jaw))
        for first, stop in true_runs(speaks):
            if (follows | cues.hands_show[:, column])[first:stop].any():
                speakers[first:stop], by_jaw[first:stop] = person, follows[first:stop]
    return Answers(speakers, highest, by_jaw)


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


def _turns(answers: Answers, offset: int) -> Iterator[Turn]:
    """`answers` start at frame `offset` of the file."""
    first = 0
    for speaker, run in groupby(answers.speakers.tolist()):
        stop = first + len(list(run))
        times = (offset + first) / FRAME_RATE, (offset + stop) / FRAME_RATE
        if speaker in (NOBODY, UNKNOWN):
            yield Turn(*times, speaker, None)
        else:
            confidence = round(float(answers.probabilities[first:stop].mean()), 3)
            by_jaw = answers.by_jaw[first:stop].mean() >= 0.5
            yield Turn(*times, speaker, confidence, "jaw" if by_jaw else "gestures")
        first = stop
