"""A frozen Hugging Face image model, such as DINOv2, applied to each crop."""

import inspect
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.errors import JegalError
from jegal.models.encoders.pretrained import Pretrained, move
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.precision import autocast

# The last layer is averaged in each cell of this grid. One mean would lose where the hands are.
_GRID = (2, 3)
_CPU_CHUNK_FRAMES, _GPU_CHUNK_FRAMES = 16, 256


class ImageFeatures:
    """A `FrozenVisualEncoder`. It shrinks the whole crop, as a centre crop would cut off hands."""

    context_frames = 0

    def __init__(
        self, name: str, revision: str, height: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._source = Pretrained(name, revision, "a visual encoder")
        self._height, self._device, self._dtype = height, device, dtype
        self.key = f"{self._source.key}-{height}"

    @cached_property
    def width(self) -> int:
        return int(self(np.zeros((1, *FRAME_SHAPE), np.uint8)).shape[1])

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        if not len(frames):
            raise JegalError("there are no frames")
        return np.concatenate(list(self.stream(frames)))

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        small = map(self._shrunk, frames)
        count = _CPU_CHUNK_FRAMES if self._device.type == "cpu" else _GPU_CHUNK_FRAMES
        while chunk := list(islice(small, count)):
            yield self._encode(torch.cat(chunk).to(self._device)).cpu().numpy()

    def _shrunk(self, frame: np.ndarray) -> Tensor:
        """[1, 3, height, width], each a whole number of patches."""
        if np.shape(frame) != FRAME_SHAPE or frame.dtype != np.uint8:
            raise JegalError(f"a frame must be a uint8 array {list(FRAME_SHAPE)}")
        sides = (self._height, self._height * FRAME_SHAPE[1] / FRAME_SHAPE[0])
        size = [max(1, round(side / self._patch)) * self._patch for side in sides]
        planes = torch.from_numpy(np.array(frame))[None].permute(0, 3, 1, 2)
        return F.interpolate(planes, size, mode="bilinear", antialias=True)

    @torch.no_grad()
    def _encode(self, pictures: Tensor) -> Tensor:
        network = move(self._network, self._device)
        mean, deviation = self._pixel_statistics.to(self._device)
        # Without this a ViT takes only the square size that it was trained on.
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        options = {"interpolate_pos_encoding": True} if resizes else {}
        with autocast(self._device, self._dtype):
            maps = network((pictures / 255 - mean) / deviation, **options).last_hidden_state
        if maps.ndim == 3:  # tokens, of which the patches come last
            rows, columns = (side // self._patch for side in pictures.shape[2:])
            if maps.shape[1] < rows * columns:
                raise self._source.unusable("it gives no vector for each patch of a picture")
            maps = maps[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
        return F.adaptive_avg_pool2d(maps.float(), _GRID).flatten(1)

    @cached_property
    def _network(self) -> Any:
        network = self._source.network()
        network = getattr(network, "vision_model", network)  # CLIP also has a text side
        if "pixel_values" not in inspect.signature(network.forward).parameters:
            raise self._source.unusable("it does not read pictures")
        return network

    @cached_property
    def _patch(self) -> int:
        return int(getattr(self._network.config, "patch_size", 1))

    @cached_property
    def _pixel_statistics(self) -> Tensor:
        """The mean and the deviation of each colour, [2, 3, 1, 1]."""
        try:
            stated = json.loads((self._source.folder / "preprocessor_config.json").read_bytes())
            return torch.tensor([stated["image_mean"], stated["image_std"]]).view(2, 3, 1, 1)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            cause = "it has no preprocessor_config.json with image_mean and image_std"
            raise self._source.unusable(cause) from error
