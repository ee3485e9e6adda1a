"""What a visual or an audio encoder must provide. docs/extending.md adds one of each.

An encoder gives one vector for each frame, at 25 frames/s. It gets a batch packed: the rows of
all its clips one after another, with a `Packing` that says which clip each belongs to. A layer
that looks along time takes `clips.pad(rows)`, and `clips.unpad` packs its result again.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.keypoints.layouts import Layout
from jegal.keypoints.normalising import normalise
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.models.packing import Packing
from jegal.settings import ModelSettings

INT16_SCALE = 32768


class Encoder(nn.Module):
    width: int  # of its output; a subclass may change it
    # Whether a new model may rescale this encoder's linear layers: see training/initialisation.py.
    rescalable: ClassVar[bool] = False

    def prepare(self, clip: Tensor) -> Tensor:
        """One clip → a row for each frame, [T, ...]. It runs in the loader, and learns nothing."""
        raise NotImplementedError

    def calibrate(self, rows: Tensor, clips: Packing) -> None:
        """Called once on a new model, with a sample of the training data as `forward` gets it."""

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        """Prepared rows [total frames, ...] → [total frames, width]."""
        raise NotImplementedError


class VisualEncoder(Encoder):
    """`forward` gets rows [total frames, *shape], which by default are one of these.

    - Keypoints [K, 3], named by `layout`: x and y in shoulder widths from the middle of the
      shoulders, and 1 if the point was seen. A missing point is all zeros.
    - A corpus's own features [D], in which case `layout` is None.
    - Masked uint8 RGB crops [270, 480, 3], if the class sets `reads_crops`.
    """

    reads_crops: ClassVar[bool] = False

    def __init__(
        self, shape: tuple[int, ...], layout: Layout | None, settings: ModelSettings
    ) -> None:
        super().__init__()
        self.layout, self.width = layout, settings.width

    def prepare(self, clip: Tensor) -> Tensor:
        if self.layout:
            return normalised(clip, self.layout, follow=True)
        return clip if self.reads_crops else clip.float()


class AudioEncoder(Encoder):
    """`forward` gets rows [total frames, 640]: by default, each frame's 16 kHz samples in ±1."""

    # Whether training must call it even for a batch without sound, as other workers wait for it.
    joins_workers = False
    # If a corpus can store what `prepare` returns, the name under which it does.
    stored_as: str | None = None
    # Whether `prepare` may be given int16 samples as they are, which halves what a GPU is sent.
    takes_int16: ClassVar[bool] = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.width = settings.width // 2

    def prepare(self, clip: Tensor) -> Tensor:
        """`clip` holds float samples at int16 scale, for one frame at least."""
        whole = F.pad(clip, (0, -len(clip) % SAMPLES_PER_FRAME))
        return whole.view(-1, SAMPLES_PER_FRAME) / INT16_SCALE


class FrozenVisualEncoder(Protocol):
    """A pretrained network of crops. It is no part of a model, whose encoder reads its features."""

    context_frames: int  # how many frames on each side a frame's features depend on

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Masked uint8 RGB frames [T, 270, 480, 3] → float32 features [T, D]."""
        ...

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Single frames [270, 480, 3] → the same features, in chunks [N, D]."""
        ...


def normalised(keypoints: Tensor, layout: Layout, follow: bool) -> Tensor:
    """`normalise` for a tensor. Gradients reach x and y, with the origin and scale held fixed."""
    values, scale = normalise(keypoints.detach().float().cpu().numpy(), layout, follow)
    points = torch.from_numpy(values).to(keypoints.device)
    if not keypoints.requires_grad:
        return points
    places = keypoints[..., :2].float().nan_to_num()
    return points + F.pad((places - places.detach()) / scale * points[..., 2:], (0, 1))
