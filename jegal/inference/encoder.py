"""The network at inference: samples in, arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jegal.corpus.samples import Sample
from jegal.models.inputs import pack_audio, to_device
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.models.precision import autocast


@dataclass(frozen=True)
class ArrayEncoder:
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

    def encode_motion(self, gestures: np.ndarray) -> np.ndarray:
        """The sync head's unit vectors for gesture embeddings [..., width]."""
        assert self.network.sync is not None
        with torch.no_grad():
            return (
                self.network.sync.encode_motion(torch.from_numpy(gestures).to(self.device))
                .cpu()
                .numpy()
            )

    def encode_audio(self, audio: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """The sync head's unit vectors for int16 samples. Stored `features` are used if given."""
        assert self.network.sync is not None
        sample = Sample(audio=audio, audio_features=features, spans=np.zeros((0, 2), int))
        batch = to_device(pack_audio([sample], [0], self.network.audio_encoder), self.device)
        with torch.no_grad(), autocast(self.device, self.dtype):
            return self.network.sync.encode_audio(self.network.embed_audio(batch)).cpu().numpy()


def _by_clip(rows: Tensor, packing: Packing) -> list[np.ndarray]:
    return [part.numpy() for part in rows.cpu().split(packing.counts.tolist())]
