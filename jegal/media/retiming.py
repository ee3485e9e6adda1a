"""A copy of a recording with its sound moved in time. Nothing is encoded again."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.media.container import default_stream, open_media
from jegal.media.sections import sections

log = logging.getLogger(__name__)

# Containers in which a stream can start at its own time.
CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_QUICKTIME = (".mp4", ".mov")  # those with edit lists, codec tags and a field for a pixel's shape
_TRIAL_PACKETS = 500


def check_copy(source: Path, suffix: str) -> None:
    """Refuse a copy that would fail, or would show other pictures, by making its beginning."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch, f"trial{suffix}")
        _copy(source, trial, suffix, 0, _TRIAL_PACKETS)
        if suffix not in _QUICKTIME and abs(_pixel_shape(trial) / _pixel_shape(source) - 1) > 0.01:
            raise JegalError(
                f"the pixels of {source.name} are not square, and a {suffix} copy would be "
                "squeezed: choose .mp4 or .mov"
            )


def copy_with_sound_earlier(source: Path, target: Path, suffix: str, frames: int) -> None:
    """Every sound track moves. Sound that would then come before the file's start is left out."""
    if left_out := _copy(source, target, suffix, frames):
        kinds = ", ".join(f"{count} {kind}(s)" for kind, count in left_out.items())
        log.warning("The copy is without %s, which only %s has.", kinds, source.name)


def _copy(
    source: Path, target: Path, suffix: str, frames: int, packets: int | None = None
) -> Counter[str]:
    """Returns the kinds of stream that were left out."""
    if len(sections(source)) > 1:
        raise JegalError(
            f"{source.name} is made of joined clips, each with its own clock and its own offset: "
            "leave out --out, or convert it to .mp4 first"
        )
    with open_media(source) as reader:
        _check_display_times(reader, source)
        kept = [stream for stream in reader.streams if _fits(stream, suffix)]
        try:
            with av.open(str(target), "w", CONTAINERS[suffix]) as writer:
                writer.metadata.update(reader.metadata)
                writer.set_chapters(reader.chapters())
                copies = {stream.index: _add_copy(writer, stream, suffix) for stream in kept}
                for packet in islice(_moved(reader, kept, frames), packets):
                    trimmed = packet.is_discard and packet.stream.type == "video"
                    if trimmed and suffix not in _QUICKTIME:
                        raise JegalError(
                            f"{source.name} holds frames that were trimmed away, which a {suffix} "
                            "file would show: choose .mp4 or .mov"
                        )
                    packet.stream = copies[packet.stream.index]
                    writer.mux(packet)
        except JegalError:
            raise
        except OSError as error:  # left as an FFmpeg error, a full disk would blame the source
            raise OSError(error.errno, error.strerror) from error
        except ValueError as error:
            cause = getattr(error, "strerror", error)
            others = " or ".join(other for other in (".mkv", ".mp4", ".mov") if other != suffix)
            raise JegalError(
                f"the streams of {source.name} cannot be copied into a {suffix} file ({cause}): "
                f"try {others}, or leave out --out"
            ) from error
        return Counter(filter(None, (_lost_kind(s) for s in reader.streams if s not in kept)))


def _check_display_times(reader: InputContainer, source: Path) -> None:
    video = default_stream(reader, "video")
    if reader.format.name == "avi" and video and getattr(video.codec_context, "reorder_depth", 0):
        raise JegalError(
            f"{source.name} does not store when each picture is shown, so a copy would jerk: "
            "leave out --out, or convert it to .mp4 first"
        )


def _fits(stream: Any, suffix: str) -> bool:
    if stream.disposition & Disposition.attached_pic:
        return suffix == ".mp4"
    if stream.type == "attachment":  # a subtitle's fonts
        return suffix == ".mkv"
    return stream.type in ("video", "audio", "subtitle")


def _lost_kind(stream: Any) -> str | None:
    """Time codes and chapters are streams in QuickTime's files, and travel as metadata."""
    if stream.disposition & Disposition.attached_pic:
        return "cover picture"
    if "timecode" in stream.metadata or stream.discard == Discard.all:
        return None
    return "attachment" if stream.type == "attachment" else "data stream"


def _add_copy(writer: OutputContainer, stream: Any, suffix: str) -> Any:
    copy = writer.add_stream_from_template(stream, opaque=True)
    copy.metadata.update(stream.metadata)
    copy.disposition = stream.disposition
    if stream.type == "video" and suffix in _QUICKTIME:
        if stream.sample_aspect_ratio:  # which the container alone may state
            copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
        if stream.codec_tag == "hvc1":  # Apple's players refuse FFmpeg's own choice, hev1
            copy.codec_tag = "hvc1"
    return copy


def _moved(reader: InputContainer, streams: list[Any], frames: int) -> Iterator[av.Packet]:
    start = Fraction(reader.start_time or 0, av.time_base)
    # A broadcast's clock can start at any hour, for which a player would wait. Chapters keep it.
    lead = start if start > 0 and not reader.chapters() else Fraction(0)
    for packet in reader.demux(*streams):
        if not packet.size:  # the mark of a stream's end
            continue
        early = Fraction(frames if packet.stream.type == "audio" else 0, FRAME_RATE)
        if packet.pts is not None:
            # Drop sound that would precede the start, and any that the source trims off there.
            if early and packet.pts * packet.time_base - max(early, Fraction(0)) < start:
                continue
            ticks = round((lead + early) / packet.time_base)
            packet.pts -= ticks
            packet.dts = None if packet.dts is None else packet.dts - ticks
        yield packet


def _pixel_shape(path: Path) -> Fraction:
    with open_media(path) as container:
        shape = getattr(default_stream(container, "video"), "sample_aspect_ratio", None)
    return shape or Fraction(1)
