"""Peaks of the voice's pitch, from SwiftF0."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import binary_opening, median_filter

from jegal.media.clock import SAMPLE_RATE
from jegal.media.peaks import prominent_peaks
from jegal.privacy import private_environment

_LOWEST_HZ, _HIGHEST_HZ = 60, 600
_VOICED = 0.5  # the confidence from which a frame has a pitch
_MIN_VOICED_FRAMES = 4  # of 16 ms; a shorter run is a click or a breath
_MIN_RISE_SEMITONES = 1.0  # a smaller bump is no accent
_EDGE_SECONDS = 0.05  # so near the samples' ends, the pitch may go on rising beyond them


class PitchPeak(NamedTuple):
    seconds: float  # from the start of the samples
    hz: float


def pitch_peaks(samples: np.ndarray) -> list[PitchPeak]:
    """Of int16 samples at 16 kHz. The contour is joined across consonants and pauses.

    The highest point is a peak too, also where the voice starts or stops on it.
    """
    if len(samples) < SAMPLE_RATE // 10:
        return []
    found = _detector().detect(samples / np.float32(32768), SAMPLE_RATE, _LOWEST_HZ, _HIGHEST_HZ)
    voiced = binary_opening(found.confidence >= _VOICED, np.ones(_MIN_VOICED_FRAMES))
    if not voiced.any():
        return []
    times, hz = found.timestamps[voiced], median_filter(found.pitch_hz[voiced], 3, mode="nearest")
    peaks = set(prominent_peaks(12 * np.log2(hz), _MIN_RISE_SEMITONES).tolist())
    if _EDGE_SECONDS < times[hz.argmax()] < len(samples) / SAMPLE_RATE - _EDGE_SECONDS:
        peaks.add(int(hz.argmax()))
    return [PitchPeak(float(times[n]), float(hz[n])) for n in sorted(peaks)]


@cache
def _detector() -> Any:
    with private_environment():  # ONNX Runtime reads its telemetry setting as it is imported
        from swift_f0 import SwiftF0

        return SwiftF0(threads=1, spin=False)
