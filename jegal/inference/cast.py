"""Everyone in a recording of any length, a bounded range of frames at a time."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jegal.errors import JegalError
from jegal.inference.model import Model, SyncModel
from jegal.keypoints import skeleton
from jegal.keypoints.activity import active_spans, true_runs
from jegal.keypoints.arrays import by_person, finite_motion, read_people
from jegal.keypoints.layouts import implied_by
from jegal.storage import Location
from jegal.tracking.reidentification import Reidentifier, person_label
from jegal.tracking.track import PersonTrack, join_tracks

if TYPE_CHECKING:
    from jegal.tracking.tracker import PersonTracker

SCENE_FRAMES = 3000
_MAX_GAP_FRAMES = 12  # in an array; a longer drop-out ends an appearance, as it ends a track

_Labelled = tuple[range, list[tuple[str, PersonTrack]]]


@dataclass(frozen=True, eq=False)
class Appearance:
    """One person, in view without a break or a cut over frames `first` to `stop` of the file."""

    person: str  # "person 1", "person 2" and so on
    first: int
    stop: int
    motion: np.ndarray = field(repr=False)  # keypoints [T, K, 3], or a user's features [T, D]
    track: PersonTrack | None = None  # from a video only, as is the next
    video: Location | None = None

    def crops(self, steady_mask: bool = False) -> Iterator[np.ndarray]:
        """Decode the masked crops, uint8 [270, 480, 3] each."""
        from jegal.tracking.crops import masked_crops

        if self.video is None or self.track is None:
            raise JegalError("an array of keypoints or features has no pictures to crop")
        with self.video.local_copy() as path:
            yield from masked_crops(path, self.track, steady_mask)

    def idle(self, min_activity: float) -> np.ndarray:
        """bool [T]: the long rests that preprocessing drops, of which a model knows nothing."""
        idle = np.full(len(self.motion), self.motion.ndim == 3)
        for first, stop in (
            active_spans(self.motion, min_activity, implied_by(self.motion.shape[1]))
            if idle.any()
            else []
        ):
            idle[first:stop] = False
        return idle

    def hands_in_view(self) -> np.ndarray:
        """bool [T]: whether a wrist shows; in a layout other than MediaPipe's, any point."""
        if self.motion.ndim == 2:
            return np.ones(len(self.motion), bool)
        known = self.motion.shape[1] in (skeleton.POSE_POINTS, skeleton.POINTS)
        points = self.motion[:, skeleton.WRISTS] if known else self.motion
        return points[..., 2].max(axis=1) >= skeleton.VISIBLE


class Scene(NamedTuple):
    frames: range  # those asked for that the recording has, without any margin
    appearances: list[Appearance]  # by first frame; they reach into the margins


class Cast:
    """The people of a video, or of an array or `.npy` file at 25 frames/s.

    An array is one person's keypoints [T, K, 3] or features [T, D], or several people's keypoints
    [T, people, K, 3], with zeros where one is out of view. Ask for ranges in order of time: a label
    is kept across cuts and gaps for whoever reappears at the same place and size.
    """

    def __init__(
        self, model: Model | SyncModel, recording: str | Path | Location | np.ndarray
    ) -> None:
        self._model, self._reidentifier = model, Reidentifier()
        self.min_activity = model.settings.preprocess.min_activity
        self.array: np.ndarray | None = None  # with people along its second axis
        self.video: Location | None = None
        self._name = "the array"
        if isinstance(recording, np.ndarray):
            self.array = by_person(recording, self._name)
            return
        file = recording if isinstance(recording, Location) else Location.of(recording)
        if not file.exists():
            raise JegalError(f"{file} does not exist")
        self._name = file.name
        if file.name.lower().endswith(".npy"):
            self.array = read_people(file)
        else:
            _check_reads_video(model)
            # Enough for one scene's margin to be the next one's start.
            self.video, self._segment = file, lru_cache(4)(self._follow)

    def scenes(self, first: int = 0, stop: int | None = None, margin: int = 0) -> Iterator[Scene]:
        """From `first` to `stop` or the end, two minutes at a time, with `margin` more frames.

        An end that lies within a scene's margin belongs to that scene.
        """
        last = sys.maxsize if stop is None else stop
        while first < last:
            end = last if last < first + SCENE_FRAMES + margin else first + SCENE_FRAMES
            frames, appearances = self.between(max(0, first - margin), end + margin)
            if frames.stop < end + margin:  # the recording has ended
                end = last = min(last, frames.stop)
            if first < end:
                yield Scene(range(first, end), appearances)
            first = end

    def between(self, first: int, stop: int, exact: bool = True) -> Scene:
        """One range, held in memory whole. For `exact`, see `PersonTracker.follow`."""
        if self.array is not None:
            return self._in_array(self.array, first, stop)
        reached = first
        pieces: dict[str, list[PersonTrack]] = {}
        for frames, tracks in self._tracked(first, stop, exact):
            reached = max(reached, min(stop, frames.stop))
            for person, track in tracks:
                if (begin := max(first, track.first)) < (end := min(stop, track.stop)):
                    pieces.setdefault(person, []).append(track.part(begin, end))
        appearances = [
            Appearance(person, track.first, track.stop, track.keypoints, track, self.video)
            for person, parts in pieces.items()
            for track in join_tracks(parts)
        ]
        return Scene(range(first, reached), sorted(appearances, key=lambda seen: seen.first))

    def embed(self, appearance: Appearance) -> np.ndarray:
        """The model's unit vectors [T, width]."""
        assert isinstance(self._model, Model)
        from_crops = appearance.video and self._model.description.inputs.visual == "rgb"
        gestures = self._model.gestures
        parts = (
            gestures.of_frames(appearance.crops()) if from_crops else gestures(appearance.motion)
        )
        return np.concatenate([vectors for vectors, _ in parts])

    @cached_property
    def _tracker(self) -> "PersonTracker":
        from jegal.tracking.tracker import PersonTracker  # arrays need no vision libraries

        return PersonTracker(self._model.settings.preprocess.hands)

    def _tracked(self, first: int, stop: int, exact: bool) -> Iterator[_Labelled]:
        from jegal.tracking.tracker import SEGMENT_FRAMES

        if not exact:
            yield self._follow(first, stop, exact=False)
            return
        for start in range(first - first % SEGMENT_FRAMES, stop, SEGMENT_FRAMES):
            frames, tracks = self._segment(start, start + SEGMENT_FRAMES)
            if frames:
                yield frames, tracks
            if len(frames) < SEGMENT_FRAMES:
                return

    def _follow(self, first: int, stop: int, exact: bool = True) -> _Labelled:
        assert self.video is not None
        with self.video.local_copy() as path:
            frames, tracks = self._tracker.follow(path, first, stop, exact)
        return frames, list(zip(self._reidentifier.label(tracks), tracks, strict=True))

    def _in_array(self, array: np.ndarray, first: int, stop: int) -> Scene:
        appearances = []
        for index in range(array.shape[1]):
            motion = finite_motion(array[first:stop, index], self._name)
            appearances += [
                Appearance(person_label(index), first + begin, first + end, motion[begin:end])
                for begin, end in _in_view(motion)
            ]
        frames = range(first, max(first, min(stop, len(array))))
        return Scene(frames, sorted(appearances, key=lambda seen: seen.first))


def _check_reads_video(model: Model | SyncModel) -> None:
    inputs = model.description.inputs
    if inputs.visual != "rgb" and inputs.visual_shape != (skeleton.POINTS, 3):
        raise JegalError(
            f"this model was trained on {inputs.visual} of its user's own, so it takes those as a "
            ".npy file and not a video"
        )


def _in_view(motion: np.ndarray) -> list[tuple[int, int]]:
    present = np.ones(len(motion), bool) if motion.ndim == 2 else motion[..., 2].max(axis=1) > 0
    for first, stop in true_runs(~present):
        present[first:stop] = first > 0 and stop < len(present) and stop - first <= _MAX_GAP_FRAMES
    return true_runs(present)
