"""Gesture embeddings of a video, an array or a `.npy` file."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jegal.errors import JegalError
from jegal.ingest.arrays import check_motion, finite_motion, read_motion
from jegal.models.gestsync import FRAME_SHAPE, GestSync
from jegal.models.gestsync_fast import VisualFeatures
from jegal.models.inputs import Sample
from jegal.people import skeleton
from jegal.storage import Location
from jegal.tasks.encoder import Encoder
from jegal.tasks.windows import in_chunks, over_frame_windows

if TYPE_CHECKING:
    from jegal.people.tracking import PersonTracker

Stretch = tuple[np.ndarray, bool]  # unit vectors [frames, width], and whether a person is in view
_CHUNK_FRAMES = 250


class GestureEmbedder:
    def __init__(self, encoder: Encoder, backbone: GestSync | None, hands: bool) -> None:
        self._encoder, self._backbone, self._hands = encoder, backbone, hands
        self._inputs = encoder.network.inputs

    @cached_property
    def visual_features(self) -> VisualFeatures:
        if self._backbone is None:
            raise JegalError(
                f"this model reads {self._inputs.visual}: it has no frozen RGB backbone"
            )
        return VisualFeatures(self._backbone, self._encoder.device, self._encoder.dtype)

    @cached_property
    def _tracker(self) -> "PersonTracker":
        from jegal.people.tracking import PersonTracker  # arrays need no vision libraries

        return PersonTracker(self._hands)

    def __call__(
        self,
        video: Location | np.ndarray,
        cropped: bool = False,
        first: int = 0,
        stop: int | None = None,
        face: tuple[float, float] | None = None,
    ) -> Iterator[Stretch]:
        if isinstance(video, np.ndarray):
            yield from self._of_array(video[first:stop], "the array")
        elif not video.exists():
            raise JegalError(f"{video} does not exist")
        elif video.name.lower().endswith(".npy"):
            yield from self._of_array(read_motion(video)[first:stop], video.name)
        else:
            with video.local_copy() as path:
                yield from self._of_file(path, cropped, first, stop, face)

    def _of_array(self, array: np.ndarray, name: str) -> Iterator[Stretch]:
        if array.ndim == 4:
            if self._inputs.visual != "rgb" or array.shape[1:] != FRAME_SHAPE:
                raise JegalError(
                    f"{name} has frames of shape {list(array.shape[1:])}, but this model reads "
                    f"{self._inputs.visual} of shape {list(self._inputs.frame_shape)}"
                )
            return self.of_frames(array)
        check_motion(array, name)
        if array.shape[1:] != self._inputs.visual_shape:
            raise JegalError(
                f"{name} has frames of shape {list(array.shape[1:])}, but this model reads "
                f"{self._inputs.visual} of shape {list(self._inputs.visual_shape)}"
            )
        starts = range(0, len(array), _CHUNK_FRAMES)
        return self._windows(
            (finite_motion(array[s : s + _CHUNK_FRAMES], name) for s in starts), True
        )

    def _of_file(
        self,
        path: Path,
        cropped: bool,
        first: int,
        stop: int | None,
        face: tuple[float, float] | None,
    ) -> Iterator[Stretch]:
        from jegal.media.video import probe
        from jegal.people.crops import masked_frames
        from jegal.tasks.watching import watch

        rgb = self._inputs.visual == "rgb"
        if not rgb and self._inputs.visual_shape != (skeleton.POINTS, 3):
            raise JegalError(
                f"this model was trained on {self._inputs.visual} of its user's own, so it takes "
                "those as a .npy file and not a video"
            )
        probe(path)
        if rgb and cropped:
            frames = islice(masked_frames(path, self._tracker), first, stop)
            yield from self.of_frames(frames)
            return
        # No window reaches across a cut, or from one person to another.
        watched = watch(path, self._tracker, rgb, first, stop, face)
        for run, pairs in groupby(watched, key=lambda pair: pair[0]):
            yield from self.of_frames((frame for _, frame in pairs), run.visible)

    def of_frames(self, frames: Iterable[np.ndarray], visible: bool = True) -> Iterator[Stretch]:
        """Of one person's masked crops or keypoints, as they arrive."""
        chunks = self.visual_features.stream(frames) if self._backbone else in_chunks(frames)
        return self._windows(chunks, visible)

    def _windows(self, chunks: Iterable[np.ndarray], visible: bool) -> Iterator[Stretch]:
        def embed(window: np.ndarray) -> np.ndarray:
            return self._encoder.gestures([Sample(visual=window)])[0]

        for vectors in over_frame_windows(
            chunks, embed, self._encoder.network.settings.window_frames
        ):
            yield vectors, visible
