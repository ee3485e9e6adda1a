"""The feature of every frame of a clip, without running the whole network once per frame.

Only the first convolution spans time, so each frame's token is computed once and shared by the
21 windows that hold it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from jegal.errors import JegalError
from jegal.models.gestsync.frozen_tokens import FrameTokens
from jegal.models.gestsync.frozen_windows import WindowFeatures
from jegal.models.gestsync.masking import steady_mask
from jegal.models.gestsync.rgb import (
    FRAME_SHAPE,
    STACKED_FRAMES,
    TOKENS,
    WINDOW_FRAMES,
    GestSync,
)
from jegal.models.inputs import as_tensor
from jegal.models.packing import upload

# A processor is fastest while the activations fit its cache. A GPU needs enough work in each
# step to hide the cost of launching it.
_CPU_CHUNK_FRAMES = 24
_GPU_CHUNK_FRAMES = 256
_STEADY_FRAMES = 250


class VisualFeatures:
    """A frozen copy of a network's video branch, in float32 or bfloat16."""

    context_frames = WINDOW_FRAMES // 2

    def __init__(self, network: GestSync, device: torch.device, dtype: torch.dtype) -> None:
        self._device, self._steady = device, network.steady_mask
        self._chunk_frames = _CPU_CHUNK_FRAMES if device.type == "cpu" else _GPU_CHUNK_FRAMES
        with _stated_precision(device):
            self._tokens = FrameTokens(network, device, dtype)
            self._features = WindowFeatures(network, device, dtype)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Masked uint8 RGB `frames` [T, 270, 480, 3] → float32 [T, 1024]."""
        if not (_holds_pixels(frames, leading_axes=1) and len(frames)):
            raise JegalError(
                f"frames must be a uint8 array [T, 270, 480, 3] with T ≥ 1, not {_describe(frames)}"
            )
        step = self._chunk_frames
        chunks = (frames[start : start + step] for start in range(0, len(frames), step))
        return torch.cat(list(self._encode(chunks))).cpu().numpy()

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Single frames [270, 480, 3] → the same features, in chunks [N, 1024]."""
        for features in self._encode(_gather(frames, self._chunk_frames)):
            yield features.cpu().numpy()

    def _encode(self, chunks: Iterable[np.ndarray]) -> Iterator[Tensor]:
        if self._steady:
            blocks = _gather(chain.from_iterable(chunks), _STEADY_FRAMES)
            chunks = _gather(chain.from_iterable(map(steady_mask, blocks)), self._chunk_frames)
        # The clip's end frames are repeated 12 times. After 4 repeats the tokens stop changing,
        # so the other 8 are repeats of a token.
        frame_repeats = STACKED_FRAMES - 1
        token_repeats = WINDOW_FRAMES // 2 - frame_repeats
        uploaded = (upload(as_tensor(chunk), self._device) for chunk in chunks)
        frames = _overlap(uploaded, STACKED_FRAMES, frame_repeats)
        tokens = self._each(self._tokens, frames)
        return self._each(self._features, _overlap(tokens, TOKENS, token_repeats))

    def _each(self, step: Callable[[Tensor], Tensor], chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        for chunk in chunks:
            with _stated_precision(self._device):  # never held while the caller's code runs
                result = step(chunk)
            yield result


def _holds_pixels(array: object, leading_axes: int) -> bool:
    return (
        isinstance(array, np.ndarray)
        and array.dtype == np.uint8
        and array.shape[leading_axes:] == FRAME_SHAPE
    )


def _describe(array: object) -> str:
    if isinstance(array, np.ndarray):
        return f"{array.dtype} {list(array.shape)}"
    return f"a {type(array).__name__}"


def _gather(frames: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """Single frames in chunks of `count`. Each is copied at once: a decoder may reuse its array."""
    frames = iter(frames)
    while True:
        chunk, filled = np.empty((count, *FRAME_SHAPE), np.uint8), 0
        for frame in islice(frames, count):
            if not _holds_pixels(frame, leading_axes=0):
                raise JegalError(
                    f"a frame must be a uint8 array [270, 480, 3], not {_describe(frame)}"
                )
            chunk[filled] = frame
            filled += 1
        if not filled:
            return
        yield chunk[:filled]


def _overlap(chunks: Iterable[Tensor], span: int, repeats: int) -> Iterator[Tensor]:
    """Chunks that hold each run of `span` rows once, the first and last row being repeated."""
    held = None
    for chunk in chunks:
        rows = torch.cat([chunk[:1]] * repeats + [chunk] if held is None else [held, chunk])
        if len(rows) >= span:
            yield rows
        held = rows[1 - span :]
    if held is not None:
        yield torch.cat([held] + [held[-1:]] * repeats)


@contextmanager
def _stated_precision(device: torch.device) -> Iterator[None]:
    """Compute in the tensors' own type: no autocast from the caller, and no TF32 for float32."""
    products, convolutions = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions
