"""A copy of a recording with its sound moved in time. Nothing is encoded again."""

from fractions import Fraction
from pathlib import Path

import av

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.media.container import open_media

# Containers in which a stream can start at its own time.
CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_TRIMS = (".mp4", ".mov")  # those with edit lists


def copy_with_sound_earlier(source: Path, target: Path, suffix: str, frames: int) -> None:
    """Sound that would then come before the file's start is left out."""
    with open_media(source) as reader:
        kept = [s for s in reader.streams if s.type in ("video", "audio", "subtitle")]
        start = Fraction(reader.start_time or 0, av.time_base)
        try:
            with av.open(str(target), "w", CONTAINERS[suffix]) as writer:
                writer.metadata.update(reader.metadata)
                copies = {s.index: writer.add_stream_from_template(s, opaque=True) for s in kept}
                for stream in kept:
                    copies[stream.index].metadata.update(stream.metadata)
                    copies[stream.index].disposition = stream.disposition
                for packet in reader.demux(*kept):
                    if not packet.size:  # the mark of a stream's end
                        continue
                    if packet.is_discard and packet.stream.type == "video" and suffix not in _TRIMS:
                        raise JegalError(
                            f"{source.name} holds frames that were trimmed away, which a {suffix} "
                            "file would show: choose .mp4 or .mov"
                        )
                    if packet.stream.type == "audio" and frames and packet.pts is not None:
                        # What the source hides before its start must not come into play either.
                        hidden = packet.pts * packet.time_base < start
                        packet.pts -= round(Fraction(frames, FRAME_RATE) / packet.time_base)
                        packet.dts = packet.pts
                        if hidden or packet.pts * packet.time_base < start:
                            continue
                    packet.stream = copies[packet.stream.index]
                    writer.mux(packet)
        except JegalError:
            raise
        except ValueError as error:
            raise JegalError(
                f"the streams of {source.name} cannot be copied into a {suffix} file ({error}): "
                "try .mkv or .mov"
            ) from error
