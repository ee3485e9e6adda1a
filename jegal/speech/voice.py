"""Where anybody speaks, by the Silero detector that faster-whisper bundles."""

from collections.abc import Iterator

import numpy as np

from jegal.media.clock import SAMPLE_RATE
from jegal.privacy import private_environment
from jegal.speech.quiet import loading_quietly

with loading_quietly():
    from faster_whisper.vad import VadOptions, get_speech_timestamps

_WHISPER_SAMPLES = 30 * SAMPLE_RATE
_DETECTOR_SAMPLES = 600 * SAMPLE_RATE  # at a time, to bound memory
_DETECTOR_OPTIONS = VadOptions(
    min_speech_duration_ms=100,
    max_speech_duration_s=29,
    min_silence_duration_ms=200,
    speech_pad_ms=200,
)
# An aligner tends to stretch a word across a long pause, so none is kept inside a stretch.
_LONGEST_PAUSE_SAMPLES = 3 * SAMPLE_RATE


def speech_stretches(audio: np.ndarray) -> list[tuple[int, int]]:
    """The samples that hold speech, joined into stretches that Whisper can hear at once."""
    stretches: list[tuple[int, int]] = []
    for first, stop in voiced_spans(audio):
        if (
            stretches
            and stop - stretches[-1][0] <= _WHISPER_SAMPLES
            and first - stretches[-1][1] <= _LONGEST_PAUSE_SAMPLES
        ):
            first, _ = stretches.pop()
        stretches.append((first, stop))
    return stretches


def voiced_spans(audio: np.ndarray) -> Iterator[tuple[int, int]]:
    offset = 0
    while offset < len(audio):
        stop = offset + _DETECTOR_SAMPLES
        sound = as_float(audio[offset:stop])
        with private_environment():  # its first call imports ONNX Runtime
            spans = get_speech_timestamps(sound, _DETECTOR_OPTIONS)
        found = [(offset + span["start"], offset + span["end"]) for span in spans]
        if stop < len(audio) and found and found[-1][1] == stop:  # cut short: hear it again, whole
            stop, _ = found.pop()
        yield from found
        offset = stop


def as_float(sound: np.ndarray) -> np.ndarray:
    return sound.astype(np.float32) / 32768
