"""Writing small recordings whose every picture and sound is known."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.stream import Disposition

TICK = Fraction(1, 90_000)


@dataclass
class Sound:
    blocks: list  # (seconds, int16 [samples, channels])
    rate: int = 16_000
    layout: str = "mono"
    codec: str = "pcm_s16le"
    default: bool = False


def write(path, pictures=(), sounds=(), codec="libx264", rate=25, options=None, **metadata):
    """`pictures` holds (seconds, RGB frame). `metadata` takes `rotation` and `pixel_aspect`."""
    pictures = list(pictures)
    with av.open(str(path), "w", options=options or {}) as container:
        packets = []
        if pictures:
            video = _add_video(container, pictures[0][1], codec, rate, **metadata)
        audios = [container.add_stream(s.codec, rate=s.rate, layout=s.layout) for s in sounds]
        for stream, sound in zip(audios, sounds, strict=True):
            stream.disposition = Disposition.default if sound.default else Disposition(0)
        for seconds, picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.time_base = video.codec_context.time_base
            frame.pts = round(seconds / frame.time_base)
            packets += video.encode(frame)
        packets += video.encode(None) if pictures else []
        for stream, sound in zip(audios, sounds, strict=True):
            packets += _encode_sound(stream, sound)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _add_video(container, picture, codec, rate, rotation=0, pixel_aspect=None):
    x264 = {"preset": "veryfast", "crf": "12", "g": "12", "bf": "2", "b_strategy": "0"}
    stream = container.add_stream(codec, rate=rate, options=x264 if codec == "libx264" else {})
    stream.height, stream.width = picture.shape[:2]
    stream.pix_fmt = "yuv420p"
    if codec.startswith("mpeg"):
        stream.codec_context.qmax = 2  # nearly lossless
    stream.codec_context.thread_count = 1
    any_time = codec == "libx264" and container.format.name != "avi"
    stream.codec_context.time_base = TICK if any_time else 1 / Fraction(rate)
    if rotation:
        stream.set_display_rotation(rotation)
    if pixel_aspect:
        stream.codec_context.sample_aspect_ratio = pixel_aspect
    return stream


def _encode_sound(stream, sound):
    packets = []
    for seconds, block in sound.blocks:
        for start in range(0, len(block), 1024):
            samples = np.ascontiguousarray(block[start : start + 1024]).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(samples, format="s16", layout=sound.layout)
            frame.sample_rate, frame.time_base = sound.rate, Fraction(1, sound.rate)
            frame.pts = round(seconds * sound.rate) + start
            packets += stream.encode(frame)
    return packets + stream.encode(None)


def talker(seconds, seed, rate=16_000):
    """Synthetic speech, as float [samples]: bursts of noise at the pace of syllables."""
    rng = np.random.default_rng(seed)
    syllables = rng.choice([0.02, 0.3, 1], round(5 * seconds)).repeat(rate // 5)
    return 4000 * syllables * rng.standard_normal(len(syllables))


def flat(level, size=(48, 64)):
    return np.full((*size, 3), level, np.uint8)


def flash(times, moment):
    """Black pictures at `times`, white from `moment` on."""
    return [(time, flat(255 * (time >= moment - 1e-6))) for time in times]


def beep(seconds, moment, rate=16_000, channels=1, hertz=440):
    """Silence, then a tone from `moment` on."""
    times = np.arange(round(seconds * rate)) / rate
    tone = 8000 * np.sin(2 * np.pi * hertz * times) * (times >= moment)
    return np.tile(tone.astype(np.int16)[:, None], channels)


def flash_frame(frames):
    return next(index for index, frame in enumerate(frames) if frame.mean() > 128)


def beep_frame(samples):
    return np.argmax(np.abs(samples) > 1500) / 640
