"""A frozen encoder's stored features of a corpus's tracks.

`features/ENCODER/NAME.parquet` has a row group for each track of `tracks/NAME.parquet`. If only
some of those were encoded, such as one split's, the file is `NAME.PART.parquet` and lists them.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.track import Track
from jegal.storage import Location

SCHEMA = pa.schema({"features": pa.binary(), "width": pa.int32()})
FEATURE_TYPE = np.dtype("<f2")
_GESTSYNC_WIDTH = 1024
_MAX_HEADER_BYTES = 64  # of a chunk, before its values


class StoredFeatures(NamedTuple):
    file: Location
    offset: int  # of the track's first value, in bytes
    width: int


class _Part(NamedTuple):
    file: Location
    row_groups: np.ndarray  # of the tracks' file, ascending
    bounds: np.ndarray  # [N, 2], the bytes of each one's chunk, whose last are its features
    absent: set[int]  # the places of those that lack what the encoder reads
    width: int


class FeatureFiles:
    """Finds tracks' features. The folder is listed once, and each footer is read once."""

    def __init__(self, root: Location, encoder: str) -> None:
        self._folder = root / format.FEATURES / encoder
        self._files: dict[str, list[Location]] = defaultdict(list)
        for file in format.parquet_files(self._folder):
            self._files[file.name.partition(".")[0]].append(file)
        self._parts: dict[str, list[_Part]] = {}

    def has(self, rows: pa.Table) -> np.ndarray:
        """For each of these addresses, whether it has been encoded."""
        groups, found = rows["row_group"].to_numpy(), np.zeros(len(rows), bool)
        files = list(by_file(rows, np.ones(len(rows), bool)))
        names = [rows["file"][places[0]].as_py() for places in files]
        for places, parts in zip(files, concurrently(self._parts_of, names), strict=True):
            for part in parts:
                found[places] |= np.isin(groups[places], part.row_groups)
        return found

    def find(self, track: Track) -> StoredFeatures | None:
        """None if the track has not been encoded, or lacks what the encoder reads."""
        wanted = track.address.row_group
        for part in self._parts_of(track.address.file):
            place = part.row_groups.searchsorted(wanted)
            if place < len(part.row_groups) and part.row_groups[place] == wanted:
                (first, end), absent = part.bounds[place].tolist(), place in part.absent
                size = 0 if absent else track.frames * part.width * FEATURE_TYPE.itemsize
                if not 0 < end - first - size <= _MAX_HEADER_BYTES:
                    raise format.damaged(part.file)
                return None if absent else StoredFeatures(part.file, end - size, part.width)
        return None

    def _parts_of(self, name: str) -> list[_Part]:
        if name not in self._parts:
            self._parts[name] = [_read_part(file) for file in self._files.get(name, ())]
        return self._parts[name]


def by_file(rows: pa.Table, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """The places of the `wanted` addresses, file by file and in each file's order."""
    files = pc.dictionary_encode(rows["file"].combine_chunks()).indices.to_numpy()
    order = np.lexsort([rows["row_group"].to_numpy(), files])
    if len(order := order[wanted[order]]):
        yield from np.split(order, np.flatnonzero(np.diff(files[order])) + 1)


def write_features(
    root: Location, encoder: str, tracks: Sequence[Track], features: Iterable[np.ndarray | None]
) -> None:
    """Store the features [T, D] of tracks of one file, which come in the order of that file."""
    name, groups = tracks[0].address.file, json.dumps([t.address.row_group for t in tracks])
    if name != tracks[0].source:  # in format 1 a file is one source, which is encoded whole
        name += f".{_part_name(groups.encode())}"
    width, absent = 0, []
    with (
        (root / f"{format.FEATURES}/{encoder}/{name}.parquet").writing() as path,
        format.row_writer(path, SCHEMA) as writer,
    ):
        for place, (track, values) in enumerate(zip(tracks, features, strict=True)):
            row = {}
            if values is None:
                absent.append(place)
            else:
                assert len(values) == track.frames  # or the offsets would be wrong
                width = values.shape[1]
                row = {"features": values.astype(FEATURE_TYPE).tobytes(), "width": width}
            writer.write_table(pa.Table.from_pylist([row], SCHEMA))
        stated = {"row_groups": groups, "width": str(width), "absent": json.dumps(absent)}
        writer.add_key_value_metadata(stated)


def _part_name(row_groups: bytes) -> str:
    return hashlib.sha256(row_groups).hexdigest()[:8]


def _read_part(file: Location) -> _Part:
    with format.reading(file), file.open() as stream:
        parquet = format.open_parquet(stream)
        bounds = format.chunk_bounds(parquet.metadata, stream.size())[:, 0]
        stated, part = parquet.metadata.metadata or {}, format.name_of(file).partition(".")[2]
        groups, width, absent = list(range(len(bounds))), _GESTSYNC_WIDTH, []
        if part or b"width" in stated:
            groups, width, absent = (
                json.loads(stated[k]) for k in (b"row_groups", b"width", b"absent")
            )
        elif "width" in parquet.schema_arrow.names:  # format 1, whose oldest files have no width
            widths = parquet.read(["width"])["width"]
            width, absent = (
                pc.max(widths).as_py() or 0,
                pc.indices_nonzero(widths.is_null()).to_pylist(),
            )
        if len(groups) != len(bounds) or (part and part != _part_name(stated[b"row_groups"])):
            raise format.damaged(file)
        return _Part(file, np.array(groups, np.int32), bounds.copy(), set(absent), int(width))
