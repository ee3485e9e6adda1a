"""Splitting a file of joined clips into sections, each of which has one continuous clock.

MPEG transport and program streams (.ts, .MTS, .mpg, .VOB) can be joined end to end, and cameras
and recorders do so. Their timestamps then restart or jump at each join.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from av.container import InputContainer

from jegal.media.clock import to_frames
from jegal.media.container import JOINABLE, ByteRange, Kind, check_length, open_media

_TICKS = 90_000  # a second, on MPEG's clock
_WRAP_TICKS = 2**33  # after which that clock starts again at zero, with no join
WRAP_SECONDS = Fraction(_WRAP_TICKS, _TICKS)
_MAX_STEP_BACK = _TICKS // 2  # reordered pictures step back less
_MAX_STREAM_LAG = 2 * _TICKS  # behind the streams that are stored beside it
_MAX_GAP = 10 * _TICKS  # as in FFmpeg: a shorter gap is lost signal, and keeps its length


@dataclass(frozen=True)
class Section:
    """Most files are one section. It is hashable, so what is learnt about it can be cached."""

    path: Path
    version: tuple[int, ...]  # changes when the file does
    first: int = 0  # the frame of the file at which it starts
    # The rest is None if the section is the whole file.
    frames: int | None = None
    origin: Fraction | None = None  # its earliest timestamp, in seconds
    video_bytes: ByteRange | None = None
    audio_bytes: ByteRange | None = None

    def open(self, kind: Kind) -> AbstractContextManager[InputContainer]:
        return open_media(self.path, self.video_bytes if kind == "video" else self.audio_bytes)


def sections(path: Path) -> tuple[Section, ...]:
    """The sections of a file, in order. A joinable file is scanned once, without decoding."""
    version: tuple[int, ...] = ()
    if path.is_file():
        stat = path.stat()
        version = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return _sections(path, version)


def overlapping(
    path: Path, first: int, stop: int | None
) -> Iterator[tuple[Section, int, int | None]]:
    """Yield each section under frames `first` to `stop`, with that range in its own frames."""
    for section in sections(path):
        own_first = max(first - section.first, 0)
        limits = (section.frames, None if stop is None else stop - section.first)
        own_stop = min((limit for limit in limits if limit is not None), default=None)
        if own_stop is None or own_first < own_stop:
            yield section, own_first, own_stop


class _Packet(NamedTuple):
    position: int  # in bytes
    stream: int
    kind: str
    dts: int  # the decoding time. This and the next two are in ticks.
    pts: int
    duration: int
    is_keyframe: bool


@dataclass
class _Run:
    """Packets with one continuous clock. Times are ticks after `base`, which undoes a wrap."""

    base: int
    start: int = _WRAP_TICKS
    end: int = 0
    last_dts: dict[int, int] = field(default_factory=dict)  # by stream
    positions: dict[str, int] = field(default_factory=dict)  # of the first packet, by kind
    has_key_picture: bool = False

    def add(self, packet: _Packet) -> None:
        # FFmpeg guesses a missing pts from the next packet, which can be the next clip's.
        delay = _difference(packet.pts, packet.dts)
        decoded = self.end + _difference(packet.dts, self.base + self.end)
        shown = decoded + (delay if 0 <= delay < _MAX_GAP else 0)
        duration = packet.duration or min(self.step(packet) or 0, _TICKS // 10)
        self.start, self.end = min(self.start, shown), max(self.end, shown + duration)
        self.last_dts[packet.stream] = packet.dts
        self.positions.setdefault(packet.kind, packet.position)
        self.has_key_picture |= packet.kind == "video" and packet.is_keyframe

    def step(self, packet: _Packet) -> int | None:
        """The time since the last packet of the same stream."""
        last = self.last_dts.get(packet.stream)
        return None if last is None else _difference(packet.dts, last)

    def is_broken_by(self, packet: _Packet) -> bool:
        step, gap = self.step(packet), _difference(packet.dts, self.base + self.end)
        if gap > _MAX_GAP:
            # A clip starts with a key frame. With no sound to go by, any other ends a long still.
            return "audio" in self.positions or packet.is_keyframe
        return gap < -_MAX_STREAM_LAG if step is None else step < -_MAX_STEP_BACK


@lru_cache(64)
def _sections(path: Path, version: tuple[int, ...]) -> tuple[Section, ...]:
    with open_media(path) as container:
        runs = _runs(_packets(container)) if container.format.name in JOINABLE else []
    check_length(path, sum(run.end - run.start for run in runs) / _TICKS)
    if len(runs) < 2:
        return (Section(path, version),)

    def byte_range(index: int, kind: str) -> ByteRange:
        start, *later = (r.positions.get(kind, min(r.positions.values())) for r in runs[index:][:2])
        return ByteRange(start if index else 0, later[0] if later else None)

    found, first = [], 0
    has_pictures = any(run.has_key_picture for run in runs)
    for index, run in enumerate(runs):
        frames = to_frames((run.end - run.start) / _TICKS)
        if frames and (run.has_key_picture or not has_pictures):
            origin = Fraction((run.base + run.start) % _WRAP_TICKS, _TICKS)
            ranges = byte_range(index, "video"), byte_range(index, "audio")
            found.append(Section(path, version, first, frames, origin, *ranges))
            first += frames
    return tuple(found) or (Section(path, version),)


def _packets(container: InputContainer) -> list[_Packet]:
    """The timed packets of picture and sound, in the order of their bytes."""
    streams: dict[int, list[_Packet]] = defaultdict(list)
    kinds = {s.index: s.type for s in container.streams if s.type in ("video", "audio")}
    for packet in container.demux():
        index, dts = packet.stream_index, packet.dts
        if dts is not None and index in kinds:
            packets = streams[index]
            # Packets that share a header have one position, which the first of them holds.
            position = packet.pos if packet.pos is not None else packets[-1][0] if packets else 0
            times = dts, dts if packet.pts is None else packet.pts, packet.duration or 0
            packets.append(_Packet(position, index, kinds[index], *times, packet.is_keyframe))
    kept = (packet for packets in streams.values() for packet in _without_outliers(packets))
    return sorted(kept, key=lambda packet: packet.position)


def _without_outliers(packets: list[_Packet]) -> Iterator[_Packet]:
    """One damaged timestamp between two that agree is no join."""
    for index, packet in enumerate(packets):
        before, after = packets[max(index - 1, 0)], packets[min(index + 1, len(packets) - 1)]
        if _is_close(before, packet) or not _is_close(before, after):
            yield packet


def _runs(packets: list[_Packet]) -> list[_Run]:
    runs: list[_Run] = []
    for packet in packets:
        # At a splice, one stream can go on with the old clock after another has changed.
        if len(runs) > 1 and packet.stream not in runs[-1].last_dts:
            step = runs[-2].step(packet)
            if step is not None and 0 <= step < _MAX_STEP_BACK:
                runs[-2].add(packet)
                continue
        if not runs or runs[-1].is_broken_by(packet):
            runs.append(_Run(packet.dts))
        runs[-1].add(packet)
    return runs


def _is_close(earlier: _Packet, later: _Packet) -> bool:
    return abs(_difference(later.dts, earlier.dts)) < _MAX_STEP_BACK


def _difference(ticks: int, earlier: int) -> int:
    return (ticks - earlier + _WRAP_TICKS // 2) % _WRAP_TICKS - _WRAP_TICKS // 2
