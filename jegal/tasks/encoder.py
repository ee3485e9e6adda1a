"""The network at inference: samples in, arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jegal.models.inputs import Sample, to_device
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.models.precision import autocast


@dataclass(frozen=True)
class Encoder:
    network: Jegal
    device: torch.device
    dtype: torch.dtype

    def gestures(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        """For each sample, unit vectors [frames, width]."""
        batch = self.network.pack_gestures(samples)
        with torch.no_grad(), autocast(self.device, self.dtype):
            return _by_clip(
                self.network.embed_gestures(to_device(batch, self.device)), batch.frames
            )

    def contents(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        """For each sample, unit vectors [words, width]."""
        batch = self.network.pack_content(samples)
        with torch.no_grad(), autocast(self.device, self.dtype):
            return _by_clip(self.network.embed_content(to_device(batch, self.device)), batch.words)


def _by_clip(rows: Tensor, packing: Packing) -> list[np.ndarray]:
    return [part.numpy() for part in rows.cpu().split(packing.counts.tolist())]
