"""The log-mel spectrogram that every audio network here takes."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from jegal.media.clock import SAMPLE_RATE

MEL_BANDS = 80
HOP_SAMPLES = 160
_FFT_SAMPLES = 512
_FLOOR = 1e-20
_CPU_COLUMNS = 512  # at once: what stays in the processor's cache is over three times as fast


def log_mel(samples: Tensor) -> Tensor:
    """Turn 16 kHz `samples` [..., n] at int16 scale (not ±1) into float32 [..., n // 160, 80]."""
    columns = samples.shape[-1] // HOP_SAMPLES
    hops = samples[..., : columns * HOP_SAMPLES].unflatten(-1, (columns, HOP_SAMPLES))
    starts = (torch.arange(columns, device=samples.device) == 0).expand(hops.shape[:-1])
    mel = packed_log_mel(hops.flatten(0, -2), starts.flatten())
    return mel.view(*hops.shape[:-1], MEL_BANDS)


def packed_log_mel(hops: Tensor, starts: Tensor) -> Tensor:
    """The same for clips that lie end to end: `hops` [C, 160] → [C, 80].

    `starts` [C] is true at each clip's first hop. A column's window covers its own hop and the one
    before, or at a start its own mirror image.
    """
    if not len(hops):
        return hops.new_zeros((0, MEL_BANDS), dtype=torch.float32)
    before = torch.where(starts[:, None], hops.flip(1).roll(1, 1), hops.roll(1, 0))
    size = _CPU_COLUMNS if hops.is_cpu else len(hops)
    # The logarithm of quiet bands magnifies rounding, so never compute in reduced precision.
    with torch.autocast(hops.device.type, enabled=False):
        return torch.cat(list(map(_columns, before.split(size), hops.split(size))))


def _columns(before: Tensor, hops: Tensor) -> Tensor:
    window, bank = _filters(hops.device)
    spectrum = torch.fft.rfft(torch.cat([before, hops], dim=1).float() * window, _FFT_SAMPLES)
    magnitude = (spectrum.real.square() + spectrum.imag.square()).sqrt()  # faster than abs()
    return (magnitude @ bank + _FLOOR).log()


@cache
def _filters(device: torch.device) -> tuple[Tensor, Tensor]:
    """Kept on each device, since an upload makes the host wait."""
    with torch.inference_mode(False):
        bank = torch.from_numpy(_slaney_bank()).to(device)
        return torch.hann_window(2 * HOP_SAMPLES, device=device), bank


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
