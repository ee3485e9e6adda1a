"""JEGAL's sync head: frame-level gesture and audio vectors, which agree if they are in time."""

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
        """The audio encoder's output [T, width / 2] → unit vectors."""
        return F.normalize(self.audio(frames).float(), dim=1)
