"""Corpora of format 1, which stay in that format until `jegal convert` is asked to copy them.

Each source has a file of its own, named by its key. There is no catalogue and there are no offsets,
and a source that is no longer listed is moved to `unlisted/`.
"""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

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


def move_into_place(root: Location, listed: pa.ChunkedArray, earlier: pa.ChunkedArray) -> None:
    """Bring back the files of the `listed` keys, and move aside those of other `earlier` ones."""
    files = stored_files(root)
    keys = pa.array(map(format.name_of, files), pa.string())
    found = (pc.is_in(keys, each).to_pylist() for each in (listed, earlier))
    for file, is_listed, was_listed in zip(files, *found, strict=True):
        folder = root / (format.TRACKS if is_listed else _UNLISTED)
        if (is_listed or was_listed) and file.parent != folder:
            file.move_to(folder / file.name)


def describe(file: Location) -> pa.Table:
    """What the catalogue would hold about this file."""
    with format.opened(file) as stream:
        parquet = pq.ParquetFile(stream)
        tracks = with_addresses(parquet.read(list(format.SMALL_COLUMNS))).to_pylist()
    source = {
        "source": format.name_of(file),
        "fingerprint": tracks[0]["fingerprint"] if tracks else None,
        "dropped": list(map(tuple, json.loads(parquet.metadata.metadata[b"dropped"]))),
        "tracks": tracks,
    }
    return pa.Table.from_pylist([source], format.CATALOGUE_SCHEMA)
