"""What all trainable GestSync networks share: a vector for the window around each frame."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from jegal.keypoints.layouts import Layout
from jegal.media.mel import log_mel
from jegal.models.gestsync.inputs import LIGHT_PICTURE, draw_skeleton, prepare, shown_points
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.inputs import as_tensor
from jegal.settings import SyncSettings


class SyncNetwork(nn.Module, ABC):
    """`centres` [C] are frames. Near a clip's ends, its first and last frames are repeated."""

    settings: SyncSettings
    layout: Layout | None  # of the keypoints that it is given
    points: list[int]  # which keypoints it reads
    feature_width: int
    span_frames: int  # how many neighbouring vectors make up one window's score
    similarity_scale: nn.Parameter

    def prepare(self, clip: Tensor | np.ndarray) -> Tensor:
        """One clip's keypoints or crops, as the other methods take them."""
        clip = as_tensor(clip) if isinstance(clip, np.ndarray) else clip
        return prepare(clip, self.layout, self.settings)

    def features(self, prepared: Tensor, centres: Tensor, lengths: Tensor | None = None) -> Tensor:
        """For JEGAL: prepared clips [N, T, ...] → [N, C, feature_width].

        Clips of other `lengths` [N] are filled up by `held`, and get the features they would alone.
        """
        return self.encode_motion(prepared, centres).mean(2)

    @abstractmethod
    def encode_motion(self, prepared: Tensor, centres: Tensor) -> Tensor:
        """[N, T, ...] → [N, C, parts of the body, D]."""

    def describe_sound(self, samples: Tensor) -> Tensor:
        """Samples [N, 640 T] at int16 scale → what `encode_audio` takes: log-mel [N, 4T, 80]."""
        return log_mel(samples)

    @abstractmethod
    def encode_audio(self, sound: Tensor, centres: Tensor, /) -> Tensor:
        """`describe_sound`'s rows → [N, C, D]."""

    def _describe(self, settings: SyncSettings, layout: Layout | None) -> None:
        self.settings, self.layout = settings, layout
        self.points = shown_points(layout, settings) if layout else []

    def _pictures(self, prepared: Tensor) -> Tensor:
        """uint8 [N, T, H, W, 3], drawn here if the input is keypoints."""
        if self.settings.input == "rgb":
            return prepared
        size = LIGHT_PICTURE if self.settings.network != "paper" else FRAME_SHAPE[:2]
        return torch.stack([draw_skeleton(clip, self.points, size) for clip in prepared])


def held(rows: Tensor, lengths: Tensor | None) -> Tensor:
    """[N, T, ...] with each clip's last row repeated beyond its length."""
    if lengths is None:
        return rows
    places = torch.arange(len(rows) * rows.shape[1], device=rows.device).view(rows.shape[:2])
    places = places.minimum(places[:, :1] + lengths[:, None] - 1)
    return rows.flatten(0, 1).index_select(0, places.flatten()).view(rows.shape)


def around(rows: Tensor, centres: Tensor, count: int) -> Tensor:
    """The `count` rows around each of `centres`: [N, T, ...] → [N, C, count, ...]."""
    steps = torch.arange(count, device=centres.device) - count // 2
    index = (centres[:, None] + steps).clamp(0, rows.shape[1] - 1)
    return rows.index_select(1, index.flatten()).unflatten(1, index.shape)
