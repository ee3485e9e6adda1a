"""Reading any file's sound as 16 kHz mono, on the same clock as its pictures."""

import wave
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np

from jegal.media.clock import FRAME_RATE, SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.media.container import default_stream, open_media, timed_frames

# Timestamps jitter, and obeying each one would click. Past this drift, samples are added or cut.
_MAX_DRIFT_SECONDS = 0.015


def read_audio(
    path: Path, first: int = 0, stop: int | None = None, channel: int | None = None
) -> np.ndarray | None:
    """The int16 samples under video frames `first` to `stop`, or None if there is no audio stream.

    Silence fills a late start and gaps. The result is shorter if the sound ends early.
    """
    with open_media(path) as container:
        stream = default_stream(container, "audio")
        if stream is None:
            return None
        rate = getattr(stream.codec_context, "sample_rate", 0) or SAMPLE_RATE
    # Starting on a whole second keeps the resampler in phase with a read of the whole file, and
    # starting early lets it and the decoder settle.
    start_second = max(first // FRAME_RATE - 1, 0)
    skipped = (first - start_second * FRAME_RATE) * SAMPLES_PER_FRAME
    end = None if stop is None else skipped + max(stop - first, 0) * SAMPLES_PER_FRAME
    mono = _mono_blocks(timed_frames(path, "audio", Fraction(start_second)), rate)
    blocks, count = [np.zeros(0, np.int16)], 0
    for block in _resampled(_gapless(mono, start_second * rate, rate), rate):
        blocks.append(block)
        count += len(block)
        if end is not None and count >= end:
            break
    return np.concatenate(blocks)[skipped:end]


def is_silent(path: Path, channel: int | None = None) -> bool:
    """Whether the file has sound, and what `read_audio` gives of it is silent throughout."""
    samples = read_audio(path, channel=channel)
    return samples is not None and not samples.any()


def write_wav(path: Path, samples: np.ndarray) -> None:
    """Save int16 mono `samples` at 16 kHz."""
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(samples.astype("<i2").tobytes())


def _mono_blocks(
    frames: Iterable[tuple[Fraction, av.AudioFrame]], rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (position in samples, int16 mono samples), both at `rate`."""

    def form(timed: tuple[Fraction, av.AudioFrame]) -> tuple[str, str, int]:
        return timed[1].format.name, timed[1].layout.name, timed[1].sample_rate

    # A broadcast can switch between stereo and 5.1, and a resampler takes one form only.
    for _, run in groupby(frames, form):
        mixer = av.AudioResampler("s16", "mono", rate)
        for seconds, frame in run:
            frame.pts = None
            for mixed in mixer.resample(frame):
                yield round(seconds * rate), mixed.to_ndarray()[0]


def _gapless(
    blocks: Iterable[tuple[int, np.ndarray]], start: int, rate: int
) -> Iterator[np.ndarray]:
    """Yield unbroken sound from position `start` on."""
    cursor = start
    for position, block in blocks:
        late = position - cursor
        if cursor == start or abs(late) > _MAX_DRIFT_SECONDS * rate:
            for done in range(0, late, rate):
                yield np.zeros(min(rate, late - done), np.int16)
            cursor += max(late, 0)
            block = block[max(-late, 0) :]
        if len(block):
            cursor += len(block)
            yield block


def _resampled(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    def as_frame(block: np.ndarray) -> av.AudioFrame:
        frame = av.AudioFrame.from_ndarray(block[None], format="s16", layout="mono")
        frame.sample_rate = rate
        return frame

    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    for frame in chain(map(as_frame, blocks), [None]):  # None flushes
        for resampled in resampler.resample(frame):
            yield resampled.to_ndarray()[0]
