"""The signs that a person is speaking, frame by frame.

Agreement with the sound is in standard units: for a listener, its sum over n frames has mean 0 and
variance n. Exactly 0 means that the frame says nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.special import softmax

from jegal.diarisation.voices import COLUMNS_PER_FRAME
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout
from jegal.keypoints.normalising import normalise
from jegal.media.clock import FRAME_RATE

# Sound this many frames away is the same voice saying something else, so these shifts give the
# null distribution of a person's scores.
FAR_SHIFTS = np.concatenate([np.arange(-120, -20, 4), np.arange(24, 124, 4)])
_CORRELATED_FRAMES = FRAME_RATE  # scores are autocorrelated over about this many frames
_VOWEL_BANDS = slice(16, 56)  # 0.6 to 3 kHz, which an open mouth lets out
_HUM_BANDS, _HISS_BANDS = slice(0, 10), slice(64, 80)
_BACKGROUND = 0.1  # of the amplitude of loud speech
_LEVEL_FRAMES = FRAME_RATE  # over which a signal's strength is measured

_SYLLABLES = (0.6, 1.6)  # the widths of the band-pass filter's two Gaussians, in frames
_JAW_NOISE, _JAW_AT_REST = 0.0006, 0.001  # in head sizes
_LOUDNESS_NOISE = 0.06
_JAW_SPREAD = 1.3  # the standard deviation of a listener's agreement, before it is standardised
# The jaw drops a frame or so before the sound swells, and cameras add delays of their own.
_JAW_LAGS, _USUAL_JAW_LAG, _JAW_LAG_SPREAD = np.arange(-4, 8), 1.3, 1.5
_LAG_EVIDENCE = 0.2  # the log odds for a lag, for each unit of agreement at it

_BEATS = (1.0, 6.0)
_BEAT_LAG = 3  # a wrist falls fastest this many frames before the loudness peaks
_SLOW_WRIST = 0.01  # shoulder widths a frame: speeds are linear below this, and logarithmic above
_GESTURING = 0.25  # shoulder widths a second
_BUSIEST, _STILLEST = 0.0, -1.5


@dataclass(frozen=True)
class Cues:
    """Every array is [T, people]."""

    present: np.ndarray  # bool
    face_shows: np.ndarray  # bool
    hands_show: np.ndarray  # bool
    jaw: np.ndarray  # its agreement with the loudness
    jaw_rests: np.ndarray  # from 0 to 1, where the face shows
    gestures: np.ndarray  # their agreement with the sound, as the model scores it
    beats: np.ndarray  # the agreement of the wrists' downstrokes with the loudness
    arms_rest: np.ndarray  # from 0 to 1

    @classmethod
    def empty(cls, frames: int, people: int) -> "Cues":
        return cls(*np.zeros((3, frames, people), bool), *np.zeros((5, frames, people)))


def loudness(mel: np.ndarray, bands: slice = _VOWEL_BANDS) -> np.ndarray:
    """The mean log amplitude [T] of `bands`, each with a floor that hides the background."""
    chosen = mel[:, bands]
    floored = np.logaddexp(chosen, np.percentile(chosen, 90, axis=0) + np.log(_BACKGROUND))
    return floored.reshape(len(mel) // COLUMNS_PER_FRAME, -1).mean(1, dtype=float)


def openness(mel: np.ndarray) -> np.ndarray:
    """How open the mouth sounds, [T]. A hum and a hiss are both made with the jaw closed."""
    return loudness(mel) - 0.3 * loudness(mel, _HUM_BANDS) - 0.2 * loudness(mel, _HISS_BANDS)


def gesture_agreement(own: np.ndarray, far: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """How far scores `own` [T] exceed `far` [T, shifts], which is NaN outside the sound.

    The result [T] is 0 where not `counted`, and does not depend on the scale of the scores.
    """
    scores = np.column_stack([own, far])
    known = np.isfinite(scores) & (counted & np.isfinite(own))[:, None]
    known &= known[:, 1:].sum(1, keepdims=True) > 1
    if not known.any():
        return np.zeros(len(own))
    # Subtract each frame's mean over the shifts, as some poses score high with any sound.
    scores = np.where(known, scores, 0)
    usual = scores[:, 1:].sum(1, keepdims=True) / known[:, 1:].sum(1, keepdims=True).clip(1)
    excess = np.where(known, scores - usual, 0)
    sums = uniform_filter1d(excess[:, 1:], _CORRELATED_FRAMES, axis=0, mode="constant")
    variance = _CORRELATED_FRAMES * np.square(sums).sum() / known[:, 1:].sum()
    return excess[:, 0] / np.sqrt(max(variance, 1e-8))


def beat_agreement(
    keypoints: np.ndarray, layout: Layout, loud: np.ndarray, first: int, counted: np.ndarray
) -> np.ndarray:
    """How well the wrists' downstrokes meet peaks of `loud`, in which they start at `first`."""
    wrists = normalise(keypoints, layout).points[:, skeleton.WRISTS]
    padded = np.pad(wrists, ((1, 1), (0, 0), (0, 0)), mode="edge")
    before, after = padded[:-2], padded[2:]
    falls = (after - before)[..., 1] / 2 * before[..., 2] * after[..., 2]
    falls = _band_pass((np.sign(falls) * np.log1p(np.abs(falls) / _SLOW_WRIST)).mean(1), _BEATS)
    shifts = _BEAT_LAG + np.append(0, FAR_SHIFTS)
    scores = falls[:, None] * _shifted(_band_pass(loud, _BEATS), first, len(falls), shifts)
    return gesture_agreement(scores[:, 0], scores[:, 1:], counted)


def arms_rest(speeds: np.ndarray) -> np.ndarray:
    """From `gesture_speed` [T]: 0 for someone who gestures, up to 1 for someone who is still."""
    return np.log(speeds / _GESTURING + 1e-9).clip(_STILLEST, _BUSIEST) / _STILLEST


def jaw_agreement(speeds: np.ndarray, opened: np.ndarray, first: int) -> np.ndarray:
    """How well `speeds` [T] follow the sound's `openness`, in which they start at `first`."""
    jaw, sound = _opening(speeds), _band_pass(opened, _SYLLABLES)
    # Both are levelled, so that a hand that passes the face counts for no more than a syllable.
    jaw /= np.hypot(_level(jaw), _JAW_NOISE)
    sound /= np.hypot(_level(sound), _LOUDNESS_NOISE)
    scores = jaw[:, None] * np.nan_to_num(_shifted(sound, first, len(jaw), _JAW_LAGS)) / _JAW_SPREAD
    # Each frame's lag is chosen on the rest of the track, or else chance would favour everyone.
    nearby = 2 * FRAME_RATE + 1
    elsewhere = scores.sum(0) - nearby * uniform_filter1d(scores, nearby, axis=0, mode="constant")
    prior = -np.square((_JAW_LAGS - _USUAL_JAW_LAG) / _JAW_LAG_SPREAD) / 2
    return (softmax(prior + _LAG_EVIDENCE * elsewhere, axis=1) * scores).sum(1)


def jaw_rests(speeds: np.ndarray) -> np.ndarray:
    return (1 - _level(_opening(speeds)) / _JAW_AT_REST).clip(min=0)


def _opening(speeds: np.ndarray) -> np.ndarray:
    return _band_pass(speeds.cumsum(), _SYLLABLES)


def _shifted(signal: np.ndarray, first: int, frames: int, shifts: np.ndarray) -> np.ndarray:
    """[frames, shifts]: `signal` at `first` + t + shift, and NaN outside it."""
    rows = first + np.arange(frames)[:, None] + shifts
    return np.pad(signal, 1, constant_values=np.nan)[rows.clip(-1, len(signal)) + 1]


def _band_pass(signal: np.ndarray, widths: tuple[float, float]) -> np.ndarray:
    return gaussian_filter1d(signal, widths[0]) - gaussian_filter1d(signal, widths[1])


def _level(signal: np.ndarray) -> np.ndarray:
    return np.sqrt(uniform_filter1d(np.square(signal), _LEVEL_FRAMES).clip(min=0))
