"""GestSync's video convolutions, frozen: one token for each run of five frames."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.models.gestsync.rgb import STACKED_FRAMES, GestSync

# The strides leave the last rows and columns of a frame unread.
_ROWS, _COLUMNS = 265, 469
_POOLED_ROWS = 43
_CACHED_FRAMES = 6  # the first layer writes up to 3.5 MB for each


class FrameTokens:
    """Masked uint8 frames [N + 4, 270, 480, 3] → tokens [N, 512]."""

    def __init__(self, network: GestSync, device: torch.device, dtype: torch.dtype) -> None:
        self._dtype = dtype
        first, *later = (_fold_norm(block) for block in network.video_convolutions)
        # Scaling the weights instead of the pixels keeps every pixel exact in bfloat16.
        weight = (first[0] / 255).to(device, dtype)
        self._first_weight = weight.contiguous(memory_format=torch.channels_last_3d)
        self._first_bias = first[1].to(device, dtype)[:, None, None]
        self._later = [_Convolution(*layer, device, dtype) for layer in later]
        # Neither of the first two layers pads, so black pixels give one value per channel.
        self._black_first = self._first_bias.relu()
        self._black_second = self._later[0](self._black_first.expand(1, -1, 5, 5))[0]

    def __call__(self, frames: Tensor) -> Tensor:
        frames = frames[:, :_ROWS, :_COLUMNS]
        maps = self._in_cached_steps(frames) if frames.is_cpu else self._whole_frames(frames)
        third, fourth, fifth, sixth = self._later[1:]
        return sixth(F.max_pool2d(fifth(fourth(third(maps))), 3, 2)).flatten(1)

    def _in_cached_steps(self, frames: Tensor) -> Tensor:
        """The first two layers, [N, 128, 20, 37]."""
        shared = STACKED_FRAMES - 1
        starts = range(0, len(frames) - shared, _CACHED_FRAMES)
        steps = (frames[start : start + _CACHED_FRAMES + shared] for start in starts)
        return torch.cat([self._below_bar(step) for step in steps])

    def _below_bar(self, frames: Tensor) -> Tensor:
        """One step of that, with no arithmetic on the rows that are black in all its frames."""
        # Pooled row r reads pixel rows 6r to 6r + 12; second-layer row r reads pooled 2r to 2r + 4.
        first_skips = min(max(0, (_black_rows(frames.numpy()) - 7) // 6), _POOLED_ROWS - 1)
        second_skips = max(0, (first_skips - 3) // 2)
        # oneDNN reads frames in the layout they arrive in, which saves stacking them.
        pixels = frames[None, :, 6 * first_skips :].to(self._dtype).permute(0, 4, 1, 2, 3)
        maps = F.conv3d(pixels, self._first_weight, stride=(1, 3, 3))[0].transpose(0, 1)
        maps = _under(self._black_first, first_skips - 2 * second_skips, self._activate(maps))
        return _under(self._black_second, second_skips, self._later[0](maps))

    def _whole_frames(self, frames: Tensor) -> Tensor:
        """The first two layers on a GPU, which finding the bar would stall."""
        # Tensor cores want a multiple of 8 channels: five stacked frames give 15, so add one.
        stacks = frames.unfold(0, STACKED_FRAMES, 1).flatten(3)
        pixels = F.pad(stacks, (0, 1)).to(self._dtype).permute(0, 3, 1, 2)
        weight = F.pad(self._first_weight.flatten(1, 2), (0, 0, 0, 0, 0, 1))
        return self._later[0](self._activate(F.conv2d(pixels, weight, stride=3)))

    def _activate(self, maps: Tensor) -> Tensor:
        # Bias and ReLU commute with the maximum, and pooling first leaves a quarter of the values.
        return F.max_pool2d(maps, 3, 2).add_(self._first_bias).relu_()


class _Convolution:
    """A convolution over single frames, and its ReLU."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        original: nn.Conv3d,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._weight = weight[:, :, 0].to(device, dtype, memory_format=torch.channels_last)
        self._bias = bias.to(device, dtype)
        self._stride, self._padding = original.stride[1:], original.padding[1:]

    def __call__(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self._weight, self._bias, self._stride, self._padding).relu_()


def _fold_norm(block: nn.Module) -> tuple[Tensor, Tensor, nn.Conv3d]:
    """The weight and bias that do the work of a block's convolution and batch norm together."""
    convolution, norm, *_ = block.children()
    assert isinstance(convolution, nn.Conv3d)
    own, by = convolution.state_dict(), norm.state_dict()
    gain = by["weight"] * (by["running_var"] + norm.eps).rsqrt()
    bias = (own["bias"] - by["running_mean"]) * gain + by["bias"]
    return own["weight"] * gain[:, None, None, None, None], bias, convolution


def _black_rows(frames: np.ndarray) -> int:
    """How many rows at the top are black in every one of `frames` [N, H, W, 3]."""
    lit = frames.max(axis=(0, 2, 3)) > 0
    return int(lit.argmax()) if lit.any() else len(lit)


def _under(value: Tensor, rows: int, maps: Tensor) -> Tensor:
    """`maps` [N, C, H, W] below `rows` rows that hold `value` [C, 1, 1]; channels last."""
    count, channels, height, width = maps.shape
    whole = maps.new_empty(count, rows + height, width, channels).permute(0, 3, 1, 2)
    whole[:, :, :rows] = value
    whole[:, :, rows:] = maps
    return whole
