"""Turn a person track into a model's visual input: keypoints, masked crops or features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jegal.errors import JegalError
from jegal.inference.windows import frame_windows, in_chunks, over_frame_windows
from jegal.keypoints.layouts import MEDIAPIPE, Layout, is_named, select
from jegal.models.encoders.base import FrozenVisualEncoder
from jegal.models.folder import Description
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.recordings.tracks import PersonTrack


@dataclass(frozen=True)
class VisualInput:
    description: Description
    frozen: FrozenVisualEncoder | None  # turns crops into the features that the network reads

    @cached_property
    def view(self) -> View:
        hands = self.description.settings.preprocess.hands
        return View(hands, self.description.inputs.layout, self.reads_crops)

    @property
    def reads_crops(self) -> bool:
        return self.description.inputs.visual == "rgb"

    @property
    def margin(self) -> int:
        """How far a track must reach beyond the wanted frames, for `embed` to be exact."""
        context = self.frozen.context_frames if self.frozen else 0
        return self.description.settings.model.window_frames + context

    def open(
        self,
        source: Source,
        array: np.ndarray | None = None,
        samples: np.ndarray | None = None,
        cropped: bool = False,
        slack_frames: int = 0,
        needs_sound: bool = True,
    ) -> Recording:
        """Open the recording with this model's layout, or raise if the model cannot read it."""
        inputs = self.description.inputs
        recording = Recording(
            source,
            self.view,
            array=array,
            samples=samples,
            cropped=cropped and self.reads_crops,
            slack_frames=slack_frames,
            needs_sound=needs_sound,
        )
        if recording.motion is not None:
            shape = recording.motion.read(0, 1).shape[2:]
            if not self._reads(recording.motion.layout, shape):
                raise JegalError(
                    f"{recording.name} has frames of shape {list(shape)}, but this model reads "
                    f"{inputs.visual} of shape {list(inputs.visual_shape)}"
                )
        elif array is None:
            self.check_reads_video()
        elif array.shape[1:] != inputs.frame_shape or array.dtype != np.uint8:
            raise JegalError(
                f"the array holds {array.dtype} frames of shape {list(array.shape[1:])}, but this "
                f"model reads {'uint8 crops' if self.reads_crops else inputs.visual} of shape "
                f"{list(inputs.frame_shape)}"
            )
        return recording

    def check_reads_video(self) -> None:
        if not self.reads_crops and not self._reads(MEDIAPIPE, ()):
            raise JegalError(
                f"this model was trained on {self.description.inputs.visual} of its user's own, so "
                "it takes those as a .npy file and not a video"
            )

    def embed(
        self, track: PersonTrack, frames: range, network: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`network`'s vectors for `frames` of a track. It is given one window at a time."""
        windows = frame_windows(track.frames, frames, self.description.settings.model.window_frames)
        return over_frame_windows(lambda seen: self.read(track, seen), network, windows)

    def read(self, track: PersonTrack, frames: range) -> Iterable[np.ndarray]:
        """The network's input for `frames` of a track, in chunks."""
        layout = self.description.inputs.layout
        if track.stored_features is not None:
            return [track.stored_features[track.rows(frames)]]
        if not self.reads_crops or track.crops is None:
            motion = track.motion[track.rows(frames)]
            return [select(motion, track.layout, layout) if track.layout and layout else motion]
        # Use the same kind of face mask that the model was trained on.
        steady = self.description.settings.preprocess.crops == "steady"
        if self.frozen is None:
            return in_chunks(track.crops(frames, steady))
        context = self.frozen.context_frames
        wider = track.within(range(frames.start - context, frames.stop + context))
        features = np.concatenate(list(self.frozen.stream(track.crops(wider, steady))))
        return [features[frames.start - wider.start :][: len(frames)]]

    def nobody(self) -> PersonTrack:
        """One frame that shows no person."""
        inputs = self.description.inputs
        black = np.zeros((1, *inputs.frame_shape), np.uint8)
        return PersonTrack(
            person="",
            first=0,
            motion=np.zeros((1, *inputs.visual_shape), np.float32),
            crops=(lambda *_: black) if self.reads_crops else None,
        )

    def _reads(self, layout: Layout | None, shape: tuple[int, ...]) -> bool:
        own = self.description.inputs.layout
        if layout is None or own is None:
            return layout == own and shape == self.description.inputs.visual_shape
        return layout == own or (is_named(layout) and is_named(own))
