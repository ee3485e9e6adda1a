"""Who speaks when, from gestures and sound alone. Neither faces nor words are used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jegal.diarisation.turn_taking import FAR_SHIFTS, evidence, speaker_probabilities
from jegal.inference.cast import Appearance, Cast, Scene
from jegal.inference.synchrony import Synchrony, agreement
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.speech.voice import voiced_spans

NOBODY, UNKNOWN = "nobody", "unknown"
DEFAULT_CONFIDENCE = 0.7
_MARGIN_FRAMES = 10 * FRAME_RATE  # of a scene, so that a turn is heard on both sides of its edge
_VOICE_FRAMES, _QUIET_FRAMES = 10 * FRAME_RATE, 12  # heard at a time, and the silence put before
_MIN_PAUSE_FRAMES = 5


class Turn(NamedTuple):
    start: float  # seconds in the file
    end: float
    speaker: str  # "person 1" and so on, NOBODY or UNKNOWN
    confidence: float | None  # of a person: the mean chance that it is they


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


def find_turns(
    synchrony: Synchrony, cast: Cast, listen: Callable[[int, int], np.ndarray], confidence: float
) -> Speaking:
    """`listen` gives the samples under a range of frames. A person is named from `confidence`."""
    answers: list[tuple[str, float]] = []  # one for each frame
    people: dict[str, None] = {}
    places: list[Place] = []
    for scene in cast.scenes(margin=_MARGIN_FRAMES):
        heard = range(
            max(0, scene.frames.start - _MARGIN_FRAMES), scene.frames.stop + _MARGIN_FRAMES
        )
        found = _answers(synchrony, scene, heard, listen(heard.start, heard.stop), confidence)
        answers += found[scene.frames.start - heard.start :][: len(scene.frames)]
        people |= dict.fromkeys(seen.person for seen in scene.appearances)
        places += _places(scene)
    return Speaking(list(_turns(answers)), sorted(people, key=lambda p: (len(p), p)), places)


def _answers(
    synchrony: Synchrony, scene: Scene, heard: range, audio: np.ndarray, confidence: float
) -> list[tuple[str, float]]:
    voiced = _voiced_frames(audio, len(heard))
    people = sorted({seen.person for seen in scene.appearances})
    evidences = np.zeros((len(heard), len(people)))
    present = np.zeros((len(heard), len(people) + 1), bool)
    sounding = synchrony.encode_audio(audio) if people and voiced.any() else None
    for seen in scene.appearances:
        rows = slice(seen.first - heard.start, seen.stop - heard.start)
        counted, column = voiced[rows] & seen.hands_in_view(), people.index(seen.person)
        present[rows, column] = True
        if sounding is not None and counted.any():
            moving = synchrony.encode_motion(_shown(synchrony, seen))
            scores = agreement(moving, sounding, [0, *FAR_SHIFTS], rows.start)
            evidences[rows, column] = evidence(scores[:, 0], scores[:, 1:], counted)
    probabilities = speaker_probabilities(evidences, voiced) * present
    names = np.where(
        probabilities.max(1) >= confidence,
        np.array([*people, UNKNOWN])[probabilities.argmax(1)],
        UNKNOWN,
    )
    return list(
        zip(np.where(voiced, names, NOBODY).tolist(), probabilities.max(1).tolist(), strict=True)
    )


def _voiced_frames(audio: np.ndarray, frames: int) -> np.ndarray:
    """bool [frames]. The detector takes an odd voice for noise if it never hears the quiet."""
    voiced = np.zeros(frames, bool)
    for start in range(0, frames, _VOICE_FRAMES):
        sound = audio[start * SAMPLES_PER_FRAME :][: _VOICE_FRAMES * SAMPLES_PER_FRAME]
        for span in voiced_spans(np.pad(sound, (_QUIET_FRAMES * SAMPLES_PER_FRAME, 0))):
            first, stop = (max(0, round(n / SAMPLES_PER_FRAME) - _QUIET_FRAMES) for n in span)
            voiced[start + first : start + stop] = True
    for first, stop in true_runs(~voiced):
        voiced[first:stop] = first > 0 and stop < frames and stop - first < _MIN_PAUSE_FRAMES
    return voiced


def _shown(synchrony: Synchrony, seen: Appearance) -> np.ndarray | Iterator[np.ndarray]:
    if not synchrony.reads_crops or seen.track is None or seen.video is None:
        return seen.motion
    return seen.crops(steady_mask=True)  # or its edge would show the jaw


def _places(scene: Scene) -> Iterator[Place]:
    for seen in scene.appearances:
        first, stop = max(seen.first, scene.frames.start), min(seen.stop, scene.frames.stop)
        if seen.track and first < stop:
            part = seen.track.part(first, stop)
            yield Place(seen.person, first, part.framing.boxes.copy(), part.heads.copy())


def _turns(answers: list[tuple[str, float]]) -> Iterator[Turn]:
    first = 0
    for speaker, run in groupby(answers, key=lambda answer: answer[0]):
        probabilities = [chance for _, chance in run]
        confidence = (
            None if speaker in (NOBODY, UNKNOWN) else round(float(np.mean(probabilities)), 3)
        )
        yield Turn(
            first / FRAME_RATE, (first + len(probabilities)) / FRAME_RATE, speaker, confidence
        )
        first += len(probabilities)
