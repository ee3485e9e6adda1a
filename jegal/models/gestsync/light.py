"""The light GestSync: convolutions over time, and gestures compared with sound frame by frame.

It needs one pass for a whole clip, and learns from minutes of video.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from jegal.keypoints.layouts import Layout
from jegal.models.encoders.audio import COLUMNS_PER_FRAME
from jegal.models.gestsync.base import SyncNetwork, held
from jegal.models.gestsync.inputs import POINT_CHANNELS, describe_points
from jegal.settings import SyncSettings

_BANDS = 16
_KERNEL = 5
_DROPOUT = 0.2
QUIETEST, _SPREAD = -2.0, 1.5  # of log-mel
_MOTION_GAIN = 6  # changes between frames are much fainter than the frames
_SPARSE_GAIN = 8  # and most of a picture does not change


class LightSync(SyncNetwork):
    def __init__(self, settings: SyncSettings, layout: Layout | None) -> None:
        super().__init__()
        self._describe(settings, layout)
        width, window = settings.width, settings.window_frames
        self.feature_width, self.span_frames = width, window
        vector = settings.input == "keypoint_vector"
        self.picture = None if vector else _picture_encoder(width)
        self.video = TemporalConvolutions(
            len(self.points) * POINT_CHANNELS if vector else width, width, window
        )
        self.audio = TemporalConvolutions(_BANDS, width, window)
        self.video_output = nn.Linear(width, width // 4)
        self.audio_output = nn.Linear(width, width // 4)
        self.similarity_scale = nn.Parameter(torch.tensor(10.0))

    def features(self, prepared: Tensor, centres: Tensor, lengths: Tensor | None = None) -> Tensor:
        if self.picture is None:
            rows = nn.functional.dropout(describe_points(prepared).flatten(2), 0.1, self.training)
        else:
            # Use frame differences: the still background says nothing about timing.
            frames = self._pictures(prepared).float() / 255
            changes = (_MOTION_GAIN * frames.diff(dim=1, prepend=frames[:, :1])).tanh()
            planes = changes.flatten(0, 1).permute(0, 3, 1, 2)
            rows = self.picture(planes).unflatten(0, frames.shape[:2])
        return self.video(rows, lengths).index_select(1, centres)

    def encode_motion(self, prepared: Tensor, centres: Tensor) -> Tensor:
        return self.video_output(self.features(prepared, centres))[:, :, None]

    def encode_audio(self, mel: Tensor, centres: Tensor) -> Tensor:
        cells = mel.clamp(min=QUIETEST).unflatten(2, (_BANDS, -1))
        bands = cells.unflatten(1, (-1, COLUMNS_PER_FRAME)).logsumexp((2, 4))
        # Subtract each band's mean, so that the network cannot learn the voice or the microphone.
        rows = (bands - bands.mean(1, keepdim=True)) / _SPREAD
        return self.audio_output(self.audio(rows).index_select(1, centres))


class TemporalConvolutions(nn.Module):
    """Residual convolutions with growing dilations, as many as stay inside the window."""

    def __init__(self, inputs: int, width: int, window_frames: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, width, 1)
        dilations = [
            dilation for dilation in (1, 2, 4) if 1 + 2 * dilation * (_KERNEL - 1) <= window_frames
        ]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.Dropout(_DROPOUT), _convolution(width, width, dilation))
            for dilation in dilations
        )

    def forward(self, rows: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[N, T, inputs] → [N, T, width]."""
        rows = self.first(held(rows, lengths).mT)
        for layer in self.layers:
            rows = rows + layer(held(rows.mT, lengths).mT)
        return rows.transpose(1, 2)


def _convolution(inputs: int, outputs: int, dilation: int) -> nn.Conv1d:
    return nn.Conv1d(inputs, outputs, _KERNEL, 1, "same", dilation, padding_mode="replicate")


def _picture_encoder(width: int) -> nn.Sequential:
    """A frame's change from the last, [3, 45, 80] → [width]. No change gives zeros."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([3, width // 4, width // 2, width // 2]):
        convolution = nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.ReLU()]
    output = nn.Linear(width // 2 * 6 * 10, width, bias=False)
    nn.init.normal_(output.weight, std=_SPARSE_GAIN / output.in_features**0.5)
    return nn.Sequential(*layers, nn.Flatten(), output)
