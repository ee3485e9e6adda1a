"""From a listed clip's files to each model's vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.evidence import ClipVectors
from jegal.evaluation.benchmarks.files import ClipFiles
from jegal.evaluation.benchmarks.lists import ListedClip, Phrase
from jegal.inference.model import JegalModel
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.recordings.speakers import Turn, main_person
from jegal.recordings.tracks import PersonTrack, no_person
from jegal.spotting.movement import Movement

_USES = {"both": ("text", "audio"), "text": ("text",), "audio": ("audio",)}
_SLACK_FRAMES = FRAME_RATE  # the authors' own clips are within five frames of their listed length


@dataclass(frozen=True)
class ClipJob:
    clip: ListedClip
    files: ClipFiles
    phrases: tuple[Phrase, ...]  # what the lists say is spoken in it; nothing, for a mere negative

    def facts(self) -> tuple[object, ...]:
        """All that a model's vectors of the clip depend on."""
        files = [(file.name, file.listed) for file in (self.files.video, self.files.audio) if file]
        return self.clip, files, self.files.cropped, self.phrases


class ClipEmbedder:
    """Models that read a clip in the same way share its tracking."""

    def __init__(self, models: Sequence[JegalModel]) -> None:
        self._models = models

    def __call__(self, job: ClipJob) -> list[ClipVectors]:
        files, opened, embedded = job.files, {}, []
        source = Source(name=files.video.name, video=files.video, audio=files.audio)
        for model in self._models:
            way = model.visual.view.hands, model.visual.view.crops
            if way not in opened:
                opened[way] = _read(model.visual.open(source, cropped=files.cropped), job)
            turns, frames, audio = opened[way]
            vectors, visible = model.gestures.of_turns(turns, frames)
            contents = {phrase: _contents(model, phrase, audio) for phrase in job.phrases}
            movement = Movement.of_turns(turns, frames, model.settings.preprocess.min_activity)
            embedded.append(ClipVectors(_numbers(vectors * visible[:, None]), contents, movement))
        return embedded


def _read(recording: Recording, job: ClipJob) -> tuple[list[Turn], range, np.ndarray | None]:
    """The listed person's tracks, the clip's frames and its sound."""
    limit = job.clip.frames + _SLACK_FRAMES
    if job.phrases and not recording.has_audio:
        raise JegalError("it has no sound")
    chunk = recording.chunk(range(limit + 1))
    frames = len(chunk.frames)
    if frames > limit:
        raise JegalError(f"it is longer than the {job.clip.frames / FRAME_RATE:g} s listed")
    if any(to_frames(w.start) > frames + _SLACK_FRAMES for p in job.phrases for w in p):
        raise JegalError(f"it ends after {frames / FRAME_RATE:g} s, before its words do")
    if job.clip.box:
        chunk = chunk._replace(tracks=_centred(chunk.tracks, job.clip.box))
    if not chunk.tracks:
        raise JegalError(no_person("it", chunk.gaps))
    return main_person(recording, chunk), chunk.frames, recording.audio(range(limit))


def _contents(model: JegalModel, phrase: Phrase, audio: np.ndarray | None) -> dict[str, np.ndarray]:
    return {
        modality: _numbers(model.embed(audio=audio, words=phrase, use=use).content)
        for modality, use in _USES.items()
    }


def _numbers(vectors: np.ndarray | None) -> np.ndarray:
    """A broken model should be named as such, and not merely score low."""
    if vectors is None or not np.isfinite(vectors).all():
        raise JegalError("a model's vectors of it are not numbers")
    return vectors


def _centred(tracks: Iterable[PersonTrack], box: tuple[float, ...]) -> list[PersonTrack]:
    """Of the people whose heads are in `box` at one time, the one nearest its middle."""
    left, top, right, bottom = box
    heads = {
        track: np.median(track.video.heads[:, :2], axis=0) / track.video.frame_size
        for track in tracks
        if track.video
    }
    if not heads:  # a crop, which shows one person
        return list(tracks)
    inside = [t for t, (x, y) in heads.items() if left <= x <= right and top <= y <= bottom]
    chosen: list[PersonTrack] = []
    for track in sorted(inside, key=lambda t: abs(heads[t][0] - (left + right) / 2)):
        if not any(track.first < other.stop and other.first < track.stop for other in chosen):
            chosen.append(track)
    return sorted(chosen, key=lambda track: track.first)
