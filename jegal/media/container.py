"""Opening a media file, refusing a bad one, and decoding a stream from a given moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from jegal.errors import JegalError

MAX_HOURS = 24
# Players skip a damaged packet, and so do we. This many in a row are a damaged file.
_MAX_BAD_PACKETS = 50
# FFmpeg also "plays" text files, and lists of other files.
_NOT_RECORDINGS = {"tty", "concat", "hls", "dash"}

Kind = Literal["video", "audio"]


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open a local file. FFmpeg's errors, here or inside the block, become `JegalError`."""
    if not path.is_file():
        raise JegalError(f"{path.name}: no such file")
    if path.stat().st_size == 0:
        raise JegalError(f"{path.name}: the file is empty")
    try:
        # An absolute path cannot be taken for a protocol, whatever colons the name holds.
        container = av.open(
            str(path.absolute()),
            container_options={"protocol_whitelist": "file"},
            metadata_errors="ignore",
        )
    except PermissionError as error:
        raise JegalError(f"{path.name}: no permission to read the file") from error
    except av.FFmpegError as error:
        raise JegalError(f"{path.name}: {_why_unopenable(path)}") from error
    with container:
        if container.format.name in _NOT_RECORDINGS:
            raise JegalError(f"{path.name}: not a video or audio file")
        if _is_truncated(path, container):
            raise JegalError(f"{path.name}: the file is truncated; copy or download it again")
        check_length(path, (container.duration or 0) / av.time_base)
        try:
            yield container
        except av.FFmpegError as error:
            raise JegalError(f"{path.name}: cannot be decoded ({error.strerror})") from error


def check_length(path: Path, seconds: float | Fraction) -> None:
    if seconds > MAX_HOURS * 3600:
        hours = float(seconds) / 3600
        raise JegalError(f"{path.name}: {hours:.1f} hours long, and the limit is {MAX_HOURS}")


def default_stream(container: InputContainer, kind: Kind) -> Any:
    """The stream a player would choose, or None. Cover art is no video."""
    streams = [
        stream
        for stream in container.streams
        if stream.type == kind and not stream.disposition & Disposition.attached_pic
    ]
    return max(streams, key=lambda s: bool(s.disposition & Disposition.default), default=None)


def timed_frames(path: Path, kind: Kind, start: Fraction) -> Iterator[tuple[Fraction, Any]]:
    """Yield (seconds on the file's clock, frame), from some moment no later than `start`."""
    # In a file without an index a seek can land late, so back off until one does not.
    for target in (start - lead for lead in (0, 2, 10, 60) if start > lead):
        with open_media(path) as container:
            # Just after a seek in an MPEG program stream, the timestamps are guesses.
            if container.format.name == "mpeg" and target == start:
                continue
            stream = _decodable_stream(path, container, kind)
            try:
                container.seek(int((target + _origin(container)) / stream.time_base), stream=stream)
            except av.FFmpegError:
                break
            frames = _decode(path, container, stream, after_seek=True)
            head = next(frames, None)
            if head is not None and head[1].pts is not None and head[0] <= start:
                yield from chain([head], frames)
                return
    with open_media(path) as container:
        stream = _decodable_stream(path, container, kind)
        yield from _decode(path, container, stream, after_seek=False)


def frame_seconds(frame: Any, stream_rate: Fraction | None = None) -> Fraction:
    """How long a decoded frame lasts."""
    if isinstance(frame, av.AudioFrame):
        return Fraction(frame.samples, frame.sample_rate)
    if frame.duration and frame.time_base:
        return frame.duration * frame.time_base
    return 1 / (stream_rate or Fraction(25))


def _origin(container: InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base)


def _decodable_stream(path: Path, container: InputContainer, kind: Kind) -> Any:
    stream = default_stream(container, kind)
    if stream is None:
        raise JegalError(f"{path.name}: the file has no {kind}")
    if stream.codec_context is None:
        raise JegalError(f"{path.name}: FFmpeg has no decoder for its {kind}")
    stream.codec_context.thread_count = 1  # parallelism comes from workers, one to a core
    return stream


def _decode(
    path: Path, container: InputContainer, stream: Any, after_seek: bool
) -> Iterator[tuple[Fraction, Any]]:
    origin, end, bad_packets = _origin(container), Fraction(0), 0
    stream_rate = getattr(stream, "guessed_rate", None)
    # Pictures that precede the first key frame after a seek refer to ones never decoded.
    awaiting_key = after_seek and stream.type == "video"
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            bad_packets += 1
            if bad_packets == _MAX_BAD_PACKETS:
                reason = f"the {stream.type} is damaged after {float(end):.1f} s"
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
            check_length(path, seconds)
            end = seconds + frame_seconds(frame, stream_rate)
            yield seconds, frame


def _why_unopenable(path: Path) -> str:
    with path.open("rb") as file:
        is_mp4 = file.read(8)[4:] == b"ftyp"
    if is_mp4:
        return "the file is truncated or damaged: its index is missing"
    return "not a video or audio file"


def _is_truncated(path: Path, container: InputContainer) -> bool:
    """Whether the file has fewer bytes than it declares. Declared durations prove nothing."""
    size = path.stat().st_size
    if "mp4" in container.format.name:
        indexes = (stream.index_entries for stream in container.streams)
        return any(index[-1].pos + index[-1].size > size for index in indexes if len(index))
    with path.open("rb") as file:
        head = file.read(128)
    if container.format.name == "avi":
        declared = int.from_bytes(head[4:8], "little")
        return declared != 0xFFFFFFFF and declared > size
    # A Matroska segment's size, in its eight-byte form. A live recording leaves it all ones.
    _, found, rest = head.partition(b"\x18\x53\x80\x67\x01")
    return bool(found) and rest[:7] != b"\xff" * 7 and int.from_bytes(rest[:7], "big") > size
