"""The jaw as evidence of sync: it drops as the vowels get louder. No network is needed."""

import numpy as np
import torch

from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.media.mel import HOP_SAMPLES, log_mel
from jegal.tracking.active_speaker import jaw_signal, local_rms, syllable_band

_VOWEL_BANDS = slice(14, 55)  # 0.5 to 3 kHz, which a closed mouth holds back
_LEAD_COLUMNS = 6  # the jaw drops 60 ms before the sound gets louder
_RESTING_SPEED = 0.001  # head sizes a frame


def encode_jaw(speeds: np.ndarray, face_found: np.ndarray) -> np.ndarray:
    """A track's jaw speeds [T] → [T, 1, 1], as `agreement` takes them. NaN where no face shows."""
    signal = jaw_signal(speeds)
    # Each second of talking counts about as much as any other, and a resting jaw counts little.
    level = local_rms(signal, FRAME_RATE)
    return np.where(face_found, signal / (level + _RESTING_SPEED), np.nan)[:, None, None]


def encode_openings(samples: np.ndarray) -> np.ndarray:
    """int16 samples → [T, 1]: how fast the mouth that made them would be opening."""
    filled = np.pad(samples, (0, -len(samples) % SAMPLES_PER_FRAME))
    vowels = log_mel(torch.from_numpy(filled))[:, _VOWEL_BANDS].exp().mean(1).numpy()
    ahead = np.pad(vowels, (0, _LEAD_COLUMNS), "edge")[_LEAD_COLUMNS:]
    loudness = ahead.reshape(-1, SAMPLES_PER_FRAME // HOP_SAMPLES).mean(1)
    level = np.log(loudness + 0.1 * np.percentile(loudness, 90) + 1e-3)
    return syllable_band(np.diff(level, prepend=level[0]))[:, None]
