"""Opening a media file, and refusing a bad one."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from jegal.errors import JegalError

MAX_HOURS = 24
JOINABLE = {"mpegts", "mpeg"}  # formats whose files can be joined end to end
# FFmpeg also "plays" text files, and lists of other files.
_NOT_RECORDINGS = {"tty", "concat", "hls", "dash"}

Kind = Literal["video", "audio"]


class ByteRange(NamedTuple):
    start: int
    stop: int | None


@contextmanager
def open_media(path: Path, part: ByteRange | None = None) -> Iterator[InputContainer]:
    """Open a local file, or a `part` of it as if that were a file.

    FFmpeg's errors, here or inside the block, become `JegalError`.
    """
    if not path.is_file():
        raise JegalError(f"{path.name}: no such file")
    if path.stat().st_size == 0:
        raise JegalError(f"{path.name}: the file is empty")
    # An absolute path cannot be taken for a protocol, whatever colons the name holds.
    address, options = str(path.absolute()), {"protocol_whitelist": "file"}
    if part is not None:
        address, options = f"subfile:{address}", {"protocol_whitelist": "subfile,file"}
        options |= {"start": str(part.start), "end": str(part.stop or 0)}
    try:
        container = av.open(address, container_options=options, metadata_errors="ignore")
    except PermissionError as error:
        raise JegalError(f"{path.name}: no permission to read the file") from error
    except av.FFmpegError as error:
        raise JegalError(f"{path.name}: {_why_unopenable(path)}") from error
    with container:
        if container.format.name in _NOT_RECORDINGS:
            raise JegalError(f"{path.name}: not a video or audio file")
        if _is_truncated(path, container):
            raise JegalError(f"{path.name}: the file is truncated; copy or download it again")
        if container.format.name not in JOINABLE:  # their stated length is wrong after a join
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
