"""Gesture embeddings of a video, an array or a `.npy` file."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.windows import in_chunks, over_frame_windows
from jegal.keypoints import skeleton
from jegal.keypoints.arrays import check_motion, finite_motion, read_motion
from jegal.media.clock import FRAME_RATE
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.rgb import GestSync
from jegal.storage import Location

if TYPE_CHECKING:
    from jegal.tracking.tracker import PersonTracker

Stretch = tuple[np.ndarray, bool]  # unit vectors [frames, width], and whether a person is in view


class GestureEmbedder:
    def __init__(self, encoder: ArrayEncoder, backbone: GestSync | None, hands: bool) -> None:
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
        from jegal.tracking.tracker import PersonTracker  # arrays need no vision libraries

        return PersonTracker(self._hands)

    def __call__(
        self,
        video: Location | np.ndarray,
        cropped: bool = False,
        first: int = 0,
        stop: int | None = None,
        face: tuple[float, float] | None = None,
    ) -> Iterator[Stretch]:
        if stop is not None and stop <= first:
            raise JegalError(
                f"the start and the end are less than a frame, 1/{FRAME_RATE} s, apart"
            )
        if isinstance(video, np.ndarray):
            yield from self._of_array(video, "the array", first, stop)
        elif video.as_file().name.lower().endswith(".npy"):
            yield from self._of_array(read_motion(video), video.name, first, stop)
        else:
            with video.local_copy() as path:
                yield from self._of_file(path, cropped, first, stop, face)

    def _of_array(
        self, array: np.ndarray, name: str, first: int, stop: int | None
    ) -> Iterator[Stretch]:
        pictures = array.ndim == 4
        if not pictures:
            check_motion(array, name)
        shape = self._inputs.frame_shape if pictures else self._inputs.visual_shape
        if array.shape[1:] != shape:
            raise JegalError(
                f"{name} has frames of shape {list(array.shape[1:])}, but this model reads "
                f"{self._inputs.visual} of shape {list(shape)}"
            )
        if pictures and array.dtype != np.uint8:
            raise JegalError(f"{name} holds {array.dtype}, and masked frames are uint8, 0 to 255")
        if first >= len(array):
            raise _past_the_end(name, first)
        if pictures:
            yield from self.of_frames(array[first:stop])
            return
        done = first
        for vectors, _ in self._windows(
            (finite_motion(chunk, name) for chunk in in_chunks(array[first:stop])), True
        ):
            seen = in_view(array[done : done + len(vectors)])
            starts = np.flatnonzero(np.diff(seen, prepend=not seen[0]))
            yield from zip(np.split(vectors, starts[1:]), seen[starts].tolist(), strict=True)
            done += len(vectors)

    def _of_file(
        self,
        path: Path,
        cropped: bool,
        first: int,
        stop: int | None,
        face: tuple[float, float] | None,
    ) -> Iterator[Stretch]:
        from jegal.inference.watching import watch
        from jegal.media.video import read_frames
        from jegal.tracking.crops import masked_frames

        rgb = self._inputs.visual == "rgb"
        if not rgb and self._inputs.visual_shape != (skeleton.POINTS, 3):
            raise JegalError(
                f"this model was trained on {self._inputs.visual} of its user's own, so it takes "
                "those as a .npy file and not a video"
            )
        if next(read_frames(path, first), None) is None:
            raise _past_the_end(path.name, first)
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


def in_view(motion: np.ndarray) -> np.ndarray:
    """[T]: the frames in which any keypoint was found. Features cannot say, so all count."""
    if motion.ndim == 2:
        return np.ones(len(motion), bool)
    return (np.isfinite(motion).all(2) & (motion[..., 2] > 0)).any(1)


def _past_the_end(name: str, first: int) -> JegalError:
    return JegalError(f"the start, {first / FRAME_RATE:g} s, is past the end of {name}")
