"""The audio CNN of the paper's Table 8.

It reads all the clips of a batch as one strip, with a masked gap after each. The gap is zeroed
after every layer, so it acts as each clip's own zero padding.
"""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.nn.functional import all_reduce

from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.media.mel import HOP_SAMPLES, packed_log_mel
from jegal.models.encoders.base import AudioEncoder
from jegal.models.packing import Packing, round_length
from jegal.settings import ModelSettings

COLUMNS_PER_FRAME = 4
# The share of the widest layer's channels, the kernel, and the strides along time and bands.
_LAYERS = [(8, 5, (1, 1)), (4, 3, (2, 2)), (2, 3, (2, 2)), (1, 3, (1, 3)), (1, 3, (1, 3))]
_BANDS_LEFT = 3  # of 80, after those strides
# Speech at int16 scale lies around these log-mel values; digital silence is at -46.
_QUIETEST, _TYPICAL, _SPREAD = -2.0, 4.0, 3.0


class FrameLayerNorm(nn.Module):
    """Normalises each frame over its bands and channels, so no clip affects another."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, strip: Tensor, valid: Tensor) -> Tensor:
        frames = strip.permute(0, 2, 3, 1)
        shape = frames.shape[2:]
        weight, bias = (part.expand(shape).contiguous() for part in (self.weight, self.bias))
        return F.layer_norm(frames, shape, weight, bias).permute(0, 3, 1, 2)


class MaskedBatchNorm(nn.BatchNorm2d):
    """Batch norm whose statistics leave out the gaps and take in every worker's clips."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, strip: Tensor, valid: Tensor) -> Tensor:  # type: ignore[override]
        if not self.training:
            return super().forward(strip)
        strip = strip * valid[:, None].to(strip.dtype)
        sums = _Sums.apply(strip)
        totals = torch.stack([*sums, (valid.sum() * strip.shape[3]).expand_as(sums[0])])
        if dist.is_initialized():
            totals = all_reduce(totals)
        count = totals[2].detach()
        mean = totals[0] / count.clamp(min=1)
        variance = (totals[1] / count.clamp(min=1) - mean.square()).clamp(min=0)
        with torch.no_grad():
            step = (count > 1) * (self.momentum or 0.0)
            unbiased = variance * count / (count - 1).clamp(min=1)
            self.running_mean.lerp_(mean.float(), step)
            self.running_var.lerp_(unbiased.float(), step)
        gain = self.weight * (variance.float() + self.eps).rsqrt()
        shift = self.bias - mean.float() * gain
        # With these statistics the stock kernel only scales and shifts, in one pass.
        half = torch.full_like(self.running_var, 0.5)
        return F.batch_norm(strip, torch.zeros_like(half), half, gain, shift, eps=0.5)


class _Sums(torch.autograd.Function):
    """Each channel's sum and sum of squares, without a float32 copy of the strip."""

    @staticmethod
    def forward(ctx: Any, strip: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(strip)
        # Sum each frame, then the frames in float64, so the split among workers changes nothing.
        sums = strip.sum(3, dtype=torch.float32)
        squares = torch.cat(
            [part.float().square().sum(3) for part in strip.split(len(strip[0, 0]) // 32 + 1, 2)], 2
        )
        return sums.double().sum((0, 2)), squares.double().sum((0, 2))

    @staticmethod
    def backward(ctx: Any, of_sums: Tensor, of_squares: Tensor) -> Tensor:
        (strip,) = ctx.saved_tensors
        offset, slope = (part.to(strip.dtype)[:, None, None] for part in (of_sums, 2 * of_squares))
        return torch.addcmul(offset, strip, slope)


class MelEncoder(AudioEncoder):
    rescalable = True
    takes_int16 = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.settings, self.joins_workers = settings, settings.audio_norm == "batch"
        widest = settings.audio_channels
        channels = [1, *(widest // share for share, _, _ in _LAYERS)]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(channels[index], channels[index + 1], kernel, stride, kernel // 2)
            for index, (_, kernel, stride) in enumerate(_LAYERS)
        )
        norm = MaskedBatchNorm if settings.audio_norm == "batch" else FrameLayerNorm
        self.norms = nn.ModuleList(norm(count) for count in channels[1:])
        for name, parameter in self.convolutions.named_parameters():
            # Batch norm cancels a bias. Its gradient is rounding noise, which Adam would follow.
            parameter.requires_grad_(norm is FrameLayerNorm or name.endswith("weight"))
        self._bands = _BANDS_LEFT if settings.audio_bands == "all" else 1
        self.pointwise = nn.Linear(self._bands * widest, widest)
        self.output = nn.Linear(widest, self.width)

    def prepare(self, clip: Tensor) -> Tensor:
        """Each frame's samples, [T, 640]. What only fills the last frame is NaN."""
        if missing := -len(clip) % SAMPLES_PER_FRAME:
            clip = F.pad(clip.float(), (0, missing), value=torch.nan)
        return clip.view(-1, SAMPLES_PER_FRAME)

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        rows = _mel_rows(rows, clips)
        # The strip also opens with a gap, so that it is never empty. The last gap is longer.
        places = 1 + torch.arange(len(rows), device=rows.device) + clips.owner
        strip = rows.new_zeros(round_length(1 + len(rows) + len(clips.counts)), *rows.shape[1:])
        columns = strip.index_copy(0, places, rows).flatten(0, 1)
        frames = self._convolve(columns[:, :-1].contiguous(), columns[:, -1] > 0)
        return frames.index_select(0, places)

    def _convolve(self, mel: Tensor, valid: Tensor) -> Tensor:
        """A strip of log-mel [4T, 80] and its mask [4T] → [T, width / 2]."""
        if self.settings.audio_norm == "layer":
            mel = (mel.clamp(min=_QUIETEST) - _TYPICAL) / _SPREAD * valid[:, None]
        strip = mel[None, :, :, None].permute(0, 3, 1, 2)  # channels last, for speed
        for convolution, norm, (_, _, stride) in zip(
            self.convolutions, self.norms, _LAYERS, strict=True
        ):
            valid = valid[:: stride[0]]
            strip = norm(convolution(strip), valid)
            strip = (strip * valid[:, None].to(strip.dtype)).relu_()
        frames = strip[0].permute(1, 2, 0)[:, : self._bands].flatten(1)
        return self.output(self.pointwise(frames))


def _mel_rows(samples: Tensor, clips: Packing) -> Tensor:
    """[T, 640] → [T, 4, 81]: each column's log-mel bands and then 1, or zeros if it lacks sound."""
    hops = samples.view(-1, HOP_SAMPLES)
    starts = F.pad((clips.position == 0)[:, None], (0, COLUMNS_PER_FRAME - 1))
    columns = F.pad(packed_log_mel(hops, starts.flatten()), (0, 1), value=1.0)
    return columns.masked_fill(hops[:, -1:].isnan(), 0).unflatten(0, (-1, COLUMNS_PER_FRAME))
