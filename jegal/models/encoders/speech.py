"""A frozen Hugging Face speech model, such as wav2vec2, and the layers trained on top of it."""

from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jegal.media.clock import SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.models.encoders.base import INT16_SCALE, AudioEncoder
from jegal.models.encoders.pretrained import Pretrained, move
from jegal.models.packing import Packing
from jegal.models.transformer import Dropout
from jegal.settings import ModelSettings

# Attention costs the square of the length, so long sound is heard in overlapping windows.
_WINDOW_FRAMES, _CONTEXT_FRAMES = 400, 25
# wav2vec2 reads 400 samples every 320. With these on each side, its steps line up with frames.
_PADDING_SAMPLES = 40
_NEIGHBOURS = 3


class SpeechFeatures:
    """Not a Module: its weights stay in the model cache, out of checkpoints and optimisers."""

    def __init__(self, name: str, revision: str) -> None:
        self._source = Pretrained(name, revision, "an audio encoder")
        self.key = self._source.key

    @cached_property
    def width(self) -> int:
        return int(self(np.zeros(SAMPLE_RATE), torch.device("cpu")).shape[1])

    def __call__(self, samples: np.ndarray, device: torch.device) -> np.ndarray:
        """16 kHz samples at int16 scale → float32 [frames, width]."""
        whole = np.pad(samples, (0, -len(samples) % SAMPLES_PER_FRAME))
        frames, parts = whole.reshape(-1, SAMPLES_PER_FRAME), []
        for first in range(0, len(frames), _WINDOW_FRAMES):
            begin = max(0, first - _CONTEXT_FRAMES)
            window = frames[begin : first + _WINDOW_FRAMES + _CONTEXT_FRAMES]
            parts.append(self._encode(window, device)[first - begin :][:_WINDOW_FRAMES])
        return np.concatenate(parts)

    @torch.no_grad()
    def _encode(self, frames: np.ndarray, device: torch.device) -> np.ndarray:
        network = move(self._network, device)
        wave = np.pad(frames.ravel().astype(np.float32) / INT16_SCALE, _PADDING_SAMPLES)
        given = self._extractor(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(device)
        with torch.autocast(device.type, enabled=False):
            layers = network(**given, output_hidden_states=True).hidden_states
        # The last layer of a recogniser keeps letters alone; stress and pitch are in earlier ones.
        steps = torch.stack([F.layer_norm(layer[0], layer.shape[2:]) for layer in layers]).mean(0)
        if padded := getattr(self._extractor, "n_samples", None):  # Whisper always hears 30 s
            steps = steps[: round(len(steps) * frames.size / padded)]
        if not 0.5 <= len(steps) / len(frames) <= 4:
            raise self._source.unusable("its output is no sequence of short steps in time")
        return F.adaptive_avg_pool1d(steps.T, len(frames)).T.contiguous().cpu().numpy()

    @cached_property
    def _network(self) -> Any:
        network = self._source.network()
        if network.main_input_name not in ("input_values", "input_features"):
            raise self._source.unusable("it does not read sound")
        return network.get_encoder() if network.config.is_encoder_decoder else network

    @cached_property
    def _extractor(self) -> Any:
        extractor = self._source.load("AutoFeatureExtractor")
        if extractor.sampling_rate != SAMPLE_RATE:
            raise self._source.unusable(f"it does not read sound at {SAMPLE_RATE} Hz")
        return extractor


@cache
def speech_features(name: str, revision: str) -> SpeechFeatures:
    """One copy in a process, however many models use it."""
    return SpeechFeatures(name, revision)


class SpeechEncoder(AudioEncoder):
    """Its rows are the frozen model's features, which a corpus may have stored."""

    rescalable = True
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings, frozen: SpeechFeatures, frozen_width: int) -> None:
        super().__init__(settings)
        self._frozen, self.stored_as = frozen, frozen.key
        self.register_buffer("mean", torch.zeros(frozen_width))
        self.register_buffer("deviation", torch.ones(frozen_width))
        self.dropout = Dropout(settings.input_dropout)
        self.frame = nn.Sequential(nn.Linear(frozen_width, self.width), nn.ReLU())
        self.context = nn.Linear(_NEIGHBOURS * self.width, self.width)

    def prepare(self, clip: Tensor) -> Tensor:
        return torch.from_numpy(self._frozen(clip.numpy(), self.mean.device))

    def calibrate(self, rows: Tensor, clips: Packing) -> None:
        self.mean.copy_(rows.float().mean(0))
        self.deviation.copy_(rows.float().std(0, correction=0).clamp(min=1e-3))

    def forward(self, rows: Tensor, clips: Packing) -> Tensor:
        rows = self.frame(self.dropout((rows.float() - self.mean) / self.deviation))
        return self.context(clips.neighbours(rows, _NEIGHBOURS).flatten(1))
