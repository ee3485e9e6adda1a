"""Decoding one stream of a section from a given moment, with the time of each frame."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.media.container import Kind, check_length, default_stream
from jegal.media.sections import WRAP_SECONDS, Section

# Players skip a damaged packet, and so do we. This many in a row are a damaged file.
_MAX_BAD_PACKETS = 50


def timed_frames(
    section: Section, kind: Kind, start: Fraction, track: int | None = None
) -> Iterator[tuple[Fraction, Any]]:
    """Yield (seconds in the section, frame), from some moment no later than `start`.

    `track` counts the sound tracks from 0. Without it, the default stream is decoded.
    """
    # In a file without an index a seek can land late, so back off until one does not.
    for target in (start - lead for lead in (0, 2, 10, 60) if start > lead):
        with section.open(kind) as container:
            # Just after a seek in an MPEG program stream, the timestamps are guesses.
            if container.format.name == "mpeg" and target == start:
                continue
            stream = decodable_stream(section.path, container, kind, track)
            if not seek(section, container, stream, target):
                break
            frames = decode(section, container, stream, after_seek=True)
            head = next(frames, None)
            if head is not None and head[1].pts is not None and head[0] <= start:
                yield from chain([head], frames)
                return
    with section.open(kind) as container:
        stream = decodable_stream(section.path, container, kind, track)
        yield from decode(section, container, stream, after_seek=False)


def frame_seconds(frame: Any, stream_rate: Fraction | None = None) -> Fraction:
    """How long a decoded frame lasts."""
    if isinstance(frame, av.AudioFrame):
        return Fraction(frame.samples, frame.sample_rate)
    if frame.duration and frame.time_base:
        return frame.duration * frame.time_base
    return 1 / (stream_rate or Fraction(25))


def decodable_stream(path: Path, container: InputContainer, kind: Kind, track: int | None) -> Any:
    stream = default_stream(container, kind) if track is None else container.streams.audio[track]
    if stream is None:
        raise JegalError(f"{path.name}: the file has no {kind}")
    if stream.codec_context is None:
        raise JegalError(f"{path.name}: FFmpeg has no decoder for its {kind}")
    stream.codec_context.thread_count = 1  # parallelism comes from workers, one to a core
    return stream


def seek(section: Section, container: InputContainer, stream: Any, seconds: Fraction) -> bool:
    """Go to about `seconds` in the section. Returns whether the file allows that."""
    try:
        ticks = (seconds + _origin(section, container)) / stream.time_base
        container.seek(int(ticks), stream=stream)
    except av.FFmpegError:
        return False
    return True


def decode(
    section: Section, container: InputContainer, stream: Any, after_seek: bool
) -> Iterator[tuple[Fraction, Any]]:
    """Yield (seconds in the section, frame) from where the container stands."""
    path, origin, end, bad_packets = section.path, _origin(section, container), Fraction(0), 0
    stream_rate = getattr(stream, "guessed_rate", None)
    # Pictures that precede the first key frame after a seek refer to ones never decoded.
    awaiting_key = after_seek and stream.type == "video"
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            bad_packets += 1
            if bad_packets == _MAX_BAD_PACKETS:
                reached = section.first / FRAME_RATE + end
                reason = f"the {stream.type} is damaged after {reached:.1f} s"
                raise JegalError(f"{path.name}: {reason}") from error
            continue
        for frame in frames:
            bad_packets = 0
            if awaiting_key and not frame.key_frame:
                continue
            awaiting_key = False
            frame.time_base = stream.time_base
            if container.format.name == "avi" and stream.type == "video":
                # AVI stores no display times, and FFmpeg's guesses come out of order with
                # B-frames. A picture leaves the decoder in order, a fixed number of packets late.
                delay = stream.codec_context.reorder_depth * (frame.duration or 1)
                frame.pts = None if frame.dts is None else frame.dts - delay
            seconds = end if frame.pts is None else frame.pts * stream.time_base - origin
            if section.frames is not None:
                seconds = (seconds + 60) % WRAP_SECONDS - 60  # it can start just before zero
            check_length(path, seconds)
            end = seconds + frame_seconds(frame, stream_rate)
            yield seconds, frame


def _origin(section: Section, container: InputContainer) -> Fraction:
    if section.origin is not None:
        return section.origin
    return Fraction(container.start_time or 0, av.time_base)
