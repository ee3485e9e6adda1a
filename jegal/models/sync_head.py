"""JEGAL's frame-level view of gestures and sound, by which it tells whether they go together."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WIDTH = 32


class SyncHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gesture = nn.Linear(width, _WIDTH)
        self.audio = nn.Linear(width // 2, _WIDTH)
        self.similarity_scale = nn.Parameter(torch.tensor(10.0))

    def encode_motion(self, frames: Tensor) -> Tensor:
        """The gesture embeddings [..., width] → unit vectors."""
        return F.normalize(self.gesture(frames * frames.shape[-1] ** 0.5).float(), dim=-1)

    def encode_audio(self, frames: Tensor) -> Tensor:
        """The audio CNN's output [T, width / 2] → unit vectors."""
        return F.normalize(self.audio(frames).float(), dim=1)
