"""Reading any stretch of a track's keypoints, sound, crops or features, and no other bytes."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.corpus import format
from jegal.corpus.cache import DiskCache
from jegal.corpus.feature_files import FEATURE_TYPE, FeatureFiles
from jegal.corpus.reading import CROPS, layout_of
from jegal.corpus.track import Track
from jegal.errors import JegalError
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.storage import Location

_CACHED_ROWS = 400  # of format 1, whose tracks are read whole: at most about 1 GB


class TrackData(NamedTuple):
    visual: np.ndarray
    audio: np.ndarray | None
    text: list[str]


class _Column(NamedTuple):
    """One track's values of one kind, in a file."""

    offset: int
    frame_bytes: int

    def range_of(self, frames: range) -> tuple[int, int]:
        """Their offset and length."""
        return self.offset + frames.start * self.frame_bytes, len(frames) * self.frame_bytes


class TrackReader:
    def __init__(self, root: Location) -> None:
        self._root = root
        self.cache: DiskCache | None = None
        self.layout = cache(partial(layout_of, root))  # of frames of a given shape
        self._tracks_file = cache(partial(format.tracks_file, root))
        self._feature_files = cache(partial(FeatureFiles, root))
        self._whole_column = lru_cache(_CACHED_ROWS)(self._read_column)

    def __reduce__(self) -> tuple[type, tuple]:
        """Another process starts with empty caches."""
        return type(self), (self._root,)

    def track(self, track: Track, features: str | None = None) -> TrackData:
        """`features` names the stored features, or the crops, to read in place of the keypoints."""
        frames = range(track.frames)
        visual, audio = self.motion_and_audio(track, frames, motion=not features)
        visual = self.visual(track, frames, features) if features else visual
        assert visual is not None
        return TrackData(visual, audio, list(track.text))

    def visual(self, track: Track, frames: range, features: str | None = None) -> np.ndarray:
        if features == CROPS:
            from jegal.corpus.crops import decode_clip  # a corpus of keypoints needs no decoder

            if (crops := self.crops(track)) is None:
                raise JegalError("a track came as keypoints, and an RGB network needs video")
            return decode_clip(crops, frames.start, frames.stop)
        if features:
            if (stored := self.features(track, frames, features)) is None:
                raise JegalError(f"{self._root} lacks the features of {track.video}: run again")
            return stored
        motion, _ = self.motion_and_audio(track, frames, audio=False)
        assert motion is not None
        return motion

    def motion_and_audio(
        self, track: Track, frames: range, motion: bool = True, audio: bool = True
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """They lie side by side in the file, so S3 gives both in one request."""
        _check_inside(track, frames)
        address, size = track.address, math.prod(track.motion_shape)
        # Each column's offset, its values in a frame, and their type.
        wanted: dict[str, tuple[int | None, int, np.dtype]] = {}
        if motion:
            wanted["motion"] = address.motion_offset, size, format.MOTION_TYPE
        if audio and track.has_audio:
            wanted["audio"] = address.audio_offset, SAMPLES_PER_FRAME, format.AUDIO_TYPE
        columns = [_Column(at or 0, count * kind.itemsize) for at, count, kind in wanted.values()]
        contents: list[Any]
        if address.motion_offset is None:
            contents = []
            for name, column in zip(wanted, columns, strict=True):
                at, length = column.range_of(frames)
                contents.append(self._whole_column(track, name, column.frame_bytes)[at:][:length])
        else:
            contents = self._frames(self._tracks_file(address.file), columns, frames, track.frames)
        arrays = {
            name: np.frombuffer(content, kind)
            for (name, (_, _, kind)), content in zip(wanted.items(), contents, strict=True)
        }
        points = arrays["motion"].reshape(-1, *track.motion_shape) if motion else None
        return points, arrays.get("audio")

    def features(self, track: Track, frames: range, encoder: str) -> np.ndarray | None:
        """None if they have not been computed, or if the track lacks what the encoder reads."""
        _check_inside(track, frames)
        if (stored := self._feature_files(encoder).find(track)) is None:
            return None
        column = _Column(stored.offset, stored.width * FEATURE_TYPE.itemsize)
        if track.address.motion_offset is None:  # format 1 reuses names, so nothing is cached
            (content,) = self._read(stored.file, [column.range_of(frames)])
        else:
            (content,) = self._frames(stored.file, [column], frames, track.frames)
        return np.frombuffer(content, FEATURE_TYPE).reshape(-1, stored.width)

    def crops(self, track: Track) -> bytes | None:
        """The compressed video, if the track has one."""
        address = track.address
        if address.motion_offset is None:
            return self.row(track, [CROPS])[CROPS].as_py()
        if address.crops_offset is None or address.crops_bytes is None:
            return None
        whole = _Column(address.crops_offset, address.crops_bytes)  # as if it were one frame
        return bytes(self._frames(self._tracks_file(address.file), [whole], range(1), 1)[0])

    def row(self, track: Track, columns: list[str]) -> dict[str, pa.Scalar]:
        """Whole columns, found through the file's footer, which is slower."""
        file = self._tracks_file(track.address.file)
        with format.reading(file), file.open() as stream:
            parquet = format.open_parquet(stream, _footer(file, stream.size()))
            table = parquet.read_row_group(track.address.row_group, columns, use_threads=False)
            format.check_columns(table, format.TRACK_SCHEMA, columns)
            return {name: table[name][0] for name in columns}

    def _read_column(self, track: Track, name: str, frame_bytes: int) -> memoryview:
        file = self._tracks_file(track.address.file)
        if not (value := self.row(track, [name])[name]).is_valid:
            raise format.damaged(file)
        values = (
            value.values.to_numpy(zero_copy_only=False) if name == "motion" else value.as_buffer()
        )
        if len(content := memoryview(values).cast("B")) != track.frames * frame_bytes:
            raise format.damaged(file)
        return content

    def _frames(
        self, file: Location, columns: list[_Column], frames: range, track_frames: int
    ) -> list[Any]:
        """While the cache has room, the whole track is fetched, as the next epoch cuts it anew."""
        if self.cache:
            keys = [f"{file}@{column.offset}" for column in columns]
            inside = [_Column(0, column.frame_bytes).range_of(frames) for column in columns]
            found = [self.cache.read(key, *span) for key, span in zip(keys, inside, strict=True)]
            if None not in found:
                return found
            wholes = [column.range_of(range(track_frames)) for column in columns]
            if self.cache.reserve(sum(length for _, length in wholes)):
                contents = self._read(file, wholes)
                for key, content in zip(keys, contents, strict=True):
                    self.cache.write(key, content)
                return [data[at : at + n] for data, (at, n) in zip(contents, inside, strict=True)]
        return self._read(file, [column.range_of(frames) for column in columns])

    def _read(self, file: Location, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        try:
            contents = file.read_ranges(ranges) if ranges else []
        except FileNotFoundError as error:
            raise format.missing(file) from error
        if any(len(data) != length for data, (_, length) in zip(contents, ranges, strict=True)):
            raise format.damaged(file)
        return contents


def _check_inside(track: Track, frames: range) -> None:
    """The bytes beyond a track are its neighbour's, and would pass for its own."""
    if frames and (frames.start < 0 or frames.stop > track.frames):
        raise IndexError(f"{frames} is outside a track of {track.frames} frames")


@lru_cache(64)
def _footer(file: Location, _size: int) -> pq.FileMetaData:
    """Cached, since the footer of a file of many tracks takes longer to read than one row.

    The size is part of the cache's key, as a rebuilt corpus of format 1 reuses its files' names.
    """
    with file.open() as stream:
        return pq.read_metadata(stream)
