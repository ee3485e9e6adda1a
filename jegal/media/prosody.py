"""A voice's pitch and periodicity in each frame, cheap enough to compute in every training step."""

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.media.clock import SAMPLE_RATE, SAMPLES_PER_FRAME

_DECIMATION = 4  # the first harmonics are all that is needed
_WINDOW_SAMPLES = 960 // _DECIMATION  # 60 ms, which holds four periods of a low voice
_FFT_SAMPLES, _KEPT_BINS = 512, 160  # up to 1250 Hz
_LAG_RATE = 2 * SAMPLE_RATE // _DECIMATION  # the autocorrelation is upsampled twice
_SHORTEST_LAG, _LONGEST_LAG = _LAG_RATE // 440, _LAG_RATE // 70


def pitch_and_periodicity(samples: Tensor) -> tuple[Tensor, Tensor]:
    """`samples` [N, 640 T] at int16 scale → log2 of the pitch in Hz, and 0 to 1, each [N, T].

    They are the place and height of the peak of a generalised autocorrelation. The pitch means
    nothing where the periodicity is low.
    """
    hop = SAMPLES_PER_FRAME // _DECIMATION
    with torch.autocast(samples.device.type, enabled=False):
        low = F.avg_pool1d(samples.float()[:, None], _DECIMATION)[:, 0]
        frames = F.pad(low, [(_WINDOW_SAMPLES - hop) // 2] * 2).unfold(1, _WINDOW_SAMPLES, hop)
        window = torch.hann_window(_WINDOW_SAMPLES, device=samples.device)
        spectrum = torch.fft.rfft((frames - frames.mean(2, keepdim=True)) * window, _FFT_SAMPLES)
        kept = spectrum[..., :_KEPT_BINS]
        # The magnitude, and not the power, so that one strong formant does not pass for the pitch.
        magnitude = (kept.real.square() + kept.imag.square()).sqrt()
        correlation = torch.fft.irfft(magnitude, 2 * _FFT_SAMPLES)
        peak, lag = correlation[..., _SHORTEST_LAG:_LONGEST_LAG].max(2)
        return (_LAG_RATE / (lag + _SHORTEST_LAG)).log2(), peak / (correlation[..., 0] + 1e-3)
