"""Reading any file's sound as 16 kHz mono, on the same clock as its pictures."""

import wave
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from jegal.media.channels import Mix, choose_mix, float_samples, same_format_runs, sound_tracks
from jegal.media.clock import FRAME_RATE, SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.media.decoding import timed_frames
from jegal.media.sections import Section, overlapping, sections

_SILENT_PEAK = 16  # of int16 samples: -66 dB, which allows for dither
# Timestamps jitter, and obeying each one would click. Past this drift, samples are added or cut.
_MAX_DRIFT_SECONDS = 0.015


def read_audio(
    path: Path, first: int = 0, stop: int | None = None, channel: int | None = None
) -> np.ndarray | None:
    """The int16 samples under video frames `first` to `stop`, or None if there is no audio stream.

    `channel` counts from 1 over all channels of all sound tracks. Without it, those that hold the
    voice are mixed. Silence fills a late start and gaps. The result is shorter if the sound ends
    early.
    """
    if not any(map(sound_tracks, sections(path))):
        return None
    blocks = [np.zeros(0, np.int16)]
    for section, own_first, own_stop in overlapping(path, first, stop):
        samples = _read_section(section, own_first, own_stop, channel)
        blocks.append(samples)
        if section.frames is not None and own_stop is not None:  # keep the next section in step
            missing = (own_stop - own_first) * SAMPLES_PER_FRAME - len(samples)
            blocks.append(np.zeros(missing, np.int16))
    return np.concatenate(blocks)


def is_silent(path: Path, channel: int | None = None) -> bool:
    """Whether the file has a sound track, and what `read_audio` gives is silent throughout.

    Decoding stops at the first sound.
    """
    blocks = (block for section in sections(path) for block in _blocks(section, 0, channel))
    return any(map(sound_tracks, sections(path))) and not any(
        np.abs(block, dtype=np.int32).max(initial=0) > _SILENT_PEAK for block in blocks
    )


def write_wav(path: Path, samples: np.ndarray) -> None:
    """Save int16 mono `samples` at 16 kHz."""
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(samples.astype("<i2").tobytes())


def _read_section(
    section: Section, first: int, stop: int | None, channel: int | None
) -> np.ndarray:
    # Starting on a whole second keeps the resampler in phase with a read of the whole file, and
    # starting early lets it and the decoder settle.
    start_second = max(first // FRAME_RATE - 1, 0)
    skipped = (first - start_second * FRAME_RATE) * SAMPLES_PER_FRAME
    end = None if stop is None else skipped + (stop - first) * SAMPLES_PER_FRAME
    blocks, count = [np.zeros(0, np.int16)], 0
    for block in _blocks(section, start_second, channel):
        blocks.append(block)
        count += len(block)
        if end is not None and count >= end:
            break
    return np.concatenate(blocks)[skipped:end]


def _blocks(section: Section, start_second: int, channel: int | None) -> Iterator[np.ndarray]:
    """Yield the section's unbroken 16 kHz mono sound from `start_second` on."""
    if tracks := sound_tracks(section):
        mix = choose_mix(section, channel)
        rate = tracks[mix.track].rate
        frames = timed_frames(section, "audio", Fraction(start_second), mix.track)
        mono = _mono_blocks(frames, mix, rate)
        yield from _resampled(_gapless(mono, start_second * rate, rate), rate)


def _mono_blocks(
    frames: Iterable[tuple[Fraction, av.AudioFrame]], mix: Mix, rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (position in samples, int16 mono samples), both at `rate`."""
    for channels, run in same_format_runs(frames):
        weights = mix.weights_for(channels)
        if weights is None:
            mixer = av.AudioResampler("s16", "mono", rate)
            for seconds, frame in run:
                frame.pts = None
                for mixed in mixer.resample(frame):
                    yield round(seconds * rate), mixed.to_ndarray()[0]
        else:
            for seconds, samples in float_samples(run, rate):
                mono = (samples * weights).sum(axis=1) * 32768
                yield round(seconds * rate), mono.round().clip(-32768, 32767).astype(np.int16)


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
