"""Reading any video as upright RGB frames at 25 a second, and compressing frames for a corpus."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from jegal.errors import JegalError
from jegal.media.channels import sound_tracks
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.media.container import default_stream, open_media
from jegal.media.decoding import frame_seconds, timed_frames
from jegal.media.display import Display
from jegal.media.sections import Section, overlapping, sections

MAX_SIDE_PIXELS = 8192
_HALF_FRAME = Fraction(1, 2 * FRAME_RATE)
# Without these, a stored crop comes back a level darker than the one that inference sees.
_UNBIASED = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# A keyframe each second, and the simpler entropy coder: 14% more bytes, but far quicker to read.
_STORED = {"preset": "superfast", "tune": "psnr", "crf": "16", "g": "25", "coder": "cavlc"}


@dataclass(frozen=True)
class MediaInfo:
    has_video: bool
    has_audio: bool
    frames: int | None  # an estimate, which can be wrong: for planning only


def probe(path: Path) -> MediaInfo:
    """Look at a file without decoding it. Refuses a bad one, and one past the limits."""
    with open_media(path) as container:
        video, audio = default_stream(container, "video"), default_stream(container, "audio")
        if video is None and audio is None:
            raise JegalError(f"{path.name}: not a video or audio file")
        if container.format.name == "image2" or container.format.name.endswith("_pipe"):
            raise JegalError(f"{path.name}: a still picture, not a video")
        if video is not None and video.codec_context is not None:
            _check_size(path, video.width, video.height)
        frames = to_frames(container.duration / av.time_base) if container.duration else None
    last = sections(path)[-1]
    if last.frames is None:
        return MediaInfo(video is not None, audio is not None, frames)
    return MediaInfo(
        video is not None, any(map(sound_tracks, sections(path))), last.first + last.frames
    )


def read_frames(path: Path, first: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
    """Yield frames `first` to `stop` as uint8 RGB [H, W, 3], as a player shows them.

    Frame `n` is the picture on screen at `n / 25` seconds; the first picture also stands for any
    time before it. A part gives the same frames as the whole.
    """
    probe(path)
    for section, own_first, own_stop in overlapping(path, first, stop):
        with section.open("video") as container:
            stream = default_stream(container, "video")
            pixel_aspect = getattr(stream, "sample_aspect_ratio", None) or 1
        if abs(pixel_aspect - 1) < 0.01:  # invisible, and rescaling costs more than decoding
            pixel_aspect = 1
        display, count = Display(), None if own_stop is None else own_stop - own_first
        for picture in islice(_on_the_clock(section, own_first), count):
            width = max(round(picture.width * pixel_aspect), 1)
            _check_size(path, width, picture.height)
            yield display.rgb(picture, width)


def encode_frames(frames: Iterable[np.ndarray]) -> bytes:
    """Compress uint8 RGB frames of one even size. The same frames give the same bytes."""
    remaining = iter(frames)
    head = next(remaining, None)
    if head is None:
        return b""
    buffer, converter = io.BytesIO(), VideoReformatter()
    with av.open(buffer, "w", format="h264") as container:
        stream = container.add_stream("libx264", rate=FRAME_RATE, options=_STORED)
        stream.height, stream.width = head.shape[:2]
        stream.pix_fmt = "yuv420p"
        stream.codec_context.thread_count = 1  # the bytes depend on the number of threads
        for frame in chain([head], remaining):
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            container.mux(stream.encode(_converted(converter, picture, "yuv420p")))
        container.mux(stream.encode(None))
    return buffer.getvalue()


def decode_frames(data: bytes) -> Iterator[np.ndarray]:
    """Yield the frames that `encode_frames` compressed."""
    if not data:
        return
    converter = VideoReformatter()
    try:
        with av.open(io.BytesIO(data), "r", format="h264") as container:
            container.streams.video[0].codec_context.thread_count = 1
            for picture in container.decode(video=0):
                yield _converted(converter, picture, "rgb24").to_ndarray()
    except av.FFmpegError as error:
        raise JegalError(f"stored frames cannot be decoded ({error.strerror})") from error


def _converted(converter: VideoReformatter, picture: av.VideoFrame, form: str) -> av.VideoFrame:
    return converter.reformat(picture, format=form, interpolation=_UNBIASED, threads=1)


def _on_the_clock(section: Section, first: int) -> Iterator[av.VideoFrame]:
    """Yield one decoded picture for each frame from `first` on, repeating or dropping some."""
    tick, shown, end = first, None, Fraction(0)
    for seconds, picture in timed_frames(section, "video", Fraction(first, FRAME_RATE)):
        duration = frame_seconds(picture)
        if shown is not None:
            # Switching a little early picks the nearest picture, so that none lags on average.
            takeover = math.ceil((seconds - min(duration / 2, _HALF_FRAME)) * FRAME_RATE)
            yield from (shown for _ in range(tick, takeover))
            tick = max(tick, takeover)
        shown, end = picture, seconds + duration
    if shown is None:
        raise JegalError(f"{section.path.name}: none of its pictures can be decoded")
    yield from (shown for _ in range(tick, section.frames or max(round(end * FRAME_RATE), 1)))


def _check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        limit = f"the limit is {MAX_SIDE_PIXELS} a side"
        raise JegalError(f"{path.name}: {width} × {height} pixels, and {limit}")
