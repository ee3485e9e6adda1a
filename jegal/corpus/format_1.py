"""Corpora of format 1, which stay in that format until `jegal convert` is asked to copy them.

Each source has a file of its own, named by its key. There is no catalogue and there are no offsets,
and a source that is no longer listed is moved to `unlisted/`.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.storage import Location

_UNLISTED = "unlisted"


def with_addresses(index: pa.Table) -> pa.Table:
    known = {"file": index["source"], "row_group": index["row"]}
    for name, kind in format.ADDRESS.items():
        index = index.append_column(name, known.get(name, pa.nulls(len(index), kind)))
    return index


def stored_files(root: Location) -> list[Location]:
    return [*format.parquet_files(root / format.TRACKS), *format.parquet_files(root / _UNLISTED)]


@contextmanager
def moving_files(
    root: Location, listed: pa.ChunkedArray, earlier: pa.ChunkedArray
) -> Iterator[None]:
    """Around the writing of a new index, so that no index names a file that is moved aside.

    The files of the `listed` keys come back first. Those of the other `earlier` keys then leave.
    """
    tracks, unlisted = root / format.TRACKS, root / _UNLISTED
    _move(unlisted, tracks, listed)
    yield
    _move(tracks, unlisted, earlier.filter(pc.invert(pc.is_in(earlier, listed))))


def _move(folder: Location, target: Location, keys: pa.ChunkedArray) -> None:
    files = format.parquet_files(folder)
    moving = pc.is_in(pa.array(map(format.name_of, files), pa.string()), keys).to_pylist()
    concurrently(lambda file: file.move_to(target / file.name), list(compress(files, moving)))


def describe(file: Location) -> pa.Table:
    """What the catalogue would hold about this file."""
    columns = list(format.SMALL_COLUMNS)
    with format.reading(file), file.open() as stream:
        parquet = format.open_parquet(stream)
        rows = format.check_columns(parquet.read(columns), format.TRACK_SCHEMA, columns)
        source = {
            "source": format.name_of(file),
            "fingerprint": rows["fingerprint"][0].as_py() if len(rows) else None,
            "dropped": list(map(tuple, json.loads(parquet.metadata.metadata[b"dropped"]))),
            "tracks": with_addresses(rows).to_pylist(),
        }
        return pa.Table.from_pylist([source], format.CATALOGUE_SCHEMA)
