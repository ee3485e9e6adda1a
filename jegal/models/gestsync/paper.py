"""GestSync's own networks, at any width and window: each window becomes one vector."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.keypoints.layouts import Layout
from jegal.models.encoders.audio import COLUMNS_PER_FRAME
from jegal.models.gestsync.base import SyncNetwork, around, held
from jegal.models.gestsync.inputs import POINT_CHANNELS, describe_points
from jegal.models.gestsync.rgb import HEADS, STACKED_FRAMES, WINDOW_FRAMES, AudioBranch, GestSync
from jegal.settings import SyncSettings


class _Windowed(SyncNetwork, AudioBranch):
    span_frames = 1

    def encode_audio(self, mel: Tensor, centres: Tensor) -> Tensor:
        frames = mel.unflatten(1, (-1, COLUMNS_PER_FRAME))
        windows = around(frames, centres, self.settings.window_frames).flatten(0, 1).flatten(1, 2)
        # The audio layers fit one second exactly, so any other window is stretched to that.
        second = F.interpolate(
            windows.transpose(1, 2), WINDOW_FRAMES * COLUMNS_PER_FRAME, mode="area"
        )
        return self.embed_audio(second.transpose(1, 2)).unflatten(0, (len(mel), -1))

    def _windows(self, tokens: Tensor, centres: Tensor) -> Tensor:
        """Of a clip padded by `_padded`: [N, T + 4, ...] → [N × C, window − 4, ...]."""
        count = self.settings.window_frames - STACKED_FRAMES + 1
        return around(tokens, centres + STACKED_FRAMES // 2, count).flatten(0, 1)


def _padded(frames: Tensor) -> Tensor:
    """After four repeats of an end frame, further tokens would be the same."""
    repeats = STACKED_FRAMES - 1
    return torch.cat([frames[:, :1]] * repeats + [frames] + [frames[:, -1:]] * repeats, dim=1)


class PictureSync(_Windowed, GestSync):
    """For crops and drawn skeletons. Its weights have the names of the released network's."""

    def __init__(self, settings: SyncSettings, layout: Layout | None) -> None:
        GestSync.__init__(self, settings.width, settings.layers, settings.window_frames)
        self._describe(settings, layout)
        self.feature_width = 2 * settings.width

    def encode_motion(self, prepared: Tensor, centres: Tensor) -> Tensor:
        tokens = self.frame_tokens(_padded(self._pictures(prepared)))
        vectors = self.window_vectors(self._windows(tokens, centres))
        return vectors.unflatten(0, (len(prepared), -1))[:, :, None]


class KeypointSync(_Windowed):
    """A CNN over time × keypoints, then attention along each in turn. A vector for each point."""

    def __init__(self, settings: SyncSettings, layout: Layout | None) -> None:
        super().__init__()
        self._describe(settings, layout)
        width = settings.width
        self.add_audio_layers(width)
        self.feature_width = 2 * width
        self.convolutions = nn.Sequential(
            nn.Conv2d(POINT_CHANNELS, width // 2, (STACKED_FRAMES, 3), padding=(0, 1)),
            nn.ReLU(),
            nn.Conv2d(width // 2, width, (1, 3), padding=(0, 1)),
        )
        times = settings.window_frames - STACKED_FRAMES + 1
        self.times = nn.Parameter(0.1 * torch.randn(times, 1, width))
        self.keypoints = nn.Parameter(0.1 * torch.randn(len(self.points), width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, HEADS, 4 * width, batch_first=True, norm_first=True)
            for _ in range(2 * settings.layers)
        )
        self.output = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2 * width)
        )

    def features(self, prepared: Tensor, centres: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self._each_point(held(describe_points(prepared), lengths), centres).mean(2)

    def encode_motion(self, prepared: Tensor, centres: Tensor) -> Tensor:
        return self._each_point(describe_points(prepared), centres)

    def _each_point(self, described: Tensor, centres: Tensor) -> Tensor:
        image = _padded(described).permute(0, 3, 1, 2)
        tokens = self._windows(self.convolutions(image).permute(0, 2, 3, 1), centres)
        tokens = tokens + self.times + self.keypoints
        for layer in self.layers:  # each swap of the axes puts the other one under attention
            tokens = tokens.transpose(1, 2)
            tokens = layer(tokens.flatten(0, 1)).view(tokens.shape)
        return self.output(tokens).mean(1).unflatten(0, (len(described), -1))
