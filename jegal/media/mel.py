"""The log-mel spectrogram that every audio network here takes."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from jegal.media.clock import SAMPLE_RATE

MEL_BANDS = 80
HOP_SAMPLES = 160
_FFT_SAMPLES = 512
_WINDOW_SAMPLES = 320
_FLOOR = 1e-20


def log_mel(samples: Tensor) -> Tensor:
    """Turn 16 kHz `samples` [n] at int16 scale (not ±1) into float32 [n // 160, 80]."""
    columns = len(samples) // HOP_SAMPLES
    if columns == 0:
        return samples.new_zeros((0, MEL_BANDS), dtype=torch.float32)
    # The logarithm of quiet bands magnifies rounding, so never compute in reduced precision.
    with torch.autocast(samples.device.type, enabled=False):
        spectrum = torch.stft(
            samples.float(),
            n_fft=_FFT_SAMPLES,
            hop_length=HOP_SAMPLES,
            win_length=_WINDOW_SAMPLES,
            window=torch.hann_window(_WINDOW_SAMPLES, device=samples.device),
            # Reflection needs more samples than it adds.
            pad_mode="reflect" if len(samples) > _FFT_SAMPLES // 2 else "constant",
            return_complex=True,
        ).T[:columns]
        magnitude = (spectrum.real.square() + spectrum.imag.square()).sqrt()  # faster than abs()
        bank = torch.from_numpy(_slaney_bank()).to(samples.device)
        return (magnitude @ bank + _FLOOR).log()


@cache
def _slaney_bank() -> np.ndarray:
    """Triangles of unit area, [257, 80], on a scale linear to 1 kHz and logarithmic above."""
    knee_hz, knee_mel, log_step = 1000, 15, np.log(6.4) / 27
    top_mel = knee_mel + np.log(SAMPLE_RATE / 2 / knee_hz) / log_step
    mels = np.linspace(0, top_mel, MEL_BANDS + 2)
    edges = knee_hz * np.where(
        mels < knee_mel, mels / knee_mel, np.exp(log_step * (mels - knee_mel))
    )
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE)[:, None]
    triangles = np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clip(min=0)
    return (triangles * 2 / (high - low)).astype(np.float32)
