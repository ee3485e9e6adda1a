"""From a listed clip's files to each model's vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.files import ClipFiles
from jegal.evaluation.benchmarks.lists import ListedClip, Phrase
from jegal.evaluation.benchmarks.scores import Embedded
from jegal.inference.model import Model
from jegal.inference.watching import watch
from jegal.keypoints import skeleton
from jegal.media.audio import read_audio
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.tracking.crops import masked_frames
from jegal.tracking.tracker import PersonTrack, PersonTracker

_USES = {"both": ("text", "audio"), "text": ("text",), "audio": ("audio",)}
_SLACK_FRAMES = FRAME_RATE  # the authors' own clips are within five frames of their listed length


@dataclass(frozen=True)
class Job:
    clip: ListedClip
    files: ClipFiles
    phrases: tuple[Phrase, ...]  # what the lists say is spoken in it; nothing, for a mere rival


class View(NamedTuple):
    """What a model reads of a video."""

    rgb: bool
    hands: bool


def view_of(model: Model) -> View:
    inputs = model.description.inputs
    if inputs.visual != "rgb" and inputs.visual_shape != (skeleton.POINTS, 3):
        raise JegalError(f"it reads {inputs.visual} of its user's own, and a benchmark is video")
    return View(inputs.visual == "rgb", model.settings.preprocess.hands)


class ClipEmbedder:
    """Models that read the same view share its tracking."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models = models
        self._trackers = {view: _BoxedTracker(view.hands) for view in set(map(view_of, models))}

    def __call__(self, job: Job) -> list[Embedded]:
        limit = job.clip.frames + _SLACK_FRAMES
        with (job.files.audio or job.files.video).local_copy() as path:
            audio = read_audio(path, 0, limit)
        if job.phrases and audio is None:
            raise JegalError("it has no sound")
        with job.files.video.local_copy() as path:
            seen = {view: self._watch(path, job, view, limit) for view in self._trackers}
        return [
            Embedded(
                np.concatenate([_gestures(model, *run) for run in seen[view_of(model)]]),
                {phrase: _contents(model, phrase, audio) for phrase in job.phrases},
            )
            for model in self._models
        ]

    def _watch(self, path: Path, job: Job, view: View, limit: int) -> list[tuple[np.ndarray, bool]]:
        """Each run of frames between cuts, and whether a person is in it."""
        tracker = self._trackers[view]
        tracker.box = job.clip.box
        if view.rgb and job.files.cropped:
            runs = [(np.stack(list(islice(masked_frames(path, tracker), limit + 1))), True)]
        else:
            watched = groupby(watch(path, tracker, view.rgb, 0, limit + 1), lambda pair: pair[0])
            runs = [(np.stack([seen for _, seen in pairs]), run.visible) for run, pairs in watched]
        frames = sum(len(run) for run, _ in runs)
        if frames > limit:
            raise JegalError(f"it is longer than the {job.clip.frames / FRAME_RATE:g} s listed")
        if any(to_frames(w.start) > frames + _SLACK_FRAMES for p in job.phrases for w in p):
            raise JegalError(f"it ends after {frames / FRAME_RATE:g} s, before its words do")
        if not any(visible for _, visible in runs):
            raise JegalError("no person was found in it")
        return runs


def _gestures(model: Model, seen: np.ndarray, visible: bool) -> np.ndarray:
    if not visible:
        return np.zeros((len(seen), model.settings.model.width), np.float32)
    return _numbers(model.embed(video=seen).gesture)


def _contents(model: Model, phrase: Phrase, audio: np.ndarray | None) -> dict[str, np.ndarray]:
    return {
        modality: _numbers(model.embed(audio=audio, words=phrase, use=use).content)
        for modality, use in _USES.items()
    }


def _numbers(vectors: np.ndarray | None) -> np.ndarray:
    """A broken model should be named as such, and not merely score low."""
    if vectors is None or not np.isfinite(vectors).all():
        raise JegalError("a model's vectors of it are not numbers")
    return vectors


class _BoxedTracker(PersonTracker):
    """Where a list gives a box, sees only the person that it is drawn around."""

    box: tuple[float, ...] | None = None

    def follow(
        self, path: Path, first: int = 0, stop: int | None = None, exact: bool = True
    ) -> tuple[range, list[PersonTrack]]:
        frames, tracks = super().follow(path, first, stop, exact)
        return frames, tracks if self.box is None else _centred(tracks, self.box)


def _centred(tracks: Iterable[PersonTrack], box: tuple[float, ...]) -> list[PersonTrack]:
    """Of the people whose heads are in `box` at one time, the one nearest its middle."""
    left, top, right, bottom = box
    heads = {track: np.median(track.heads[:, :2], axis=0) / track.frame_size for track in tracks}
    inside = [t for t, (x, y) in heads.items() if left <= x <= right and top <= y <= bottom]
    chosen: list[PersonTrack] = []
    for track in sorted(inside, key=lambda t: abs(heads[t][0] - (left + right) / 2)):
        if not any(track.first < other.stop and other.first < track.stop for other in chosen):
            chosen.append(track)
    return sorted(chosen, key=lambda track: track.first)
