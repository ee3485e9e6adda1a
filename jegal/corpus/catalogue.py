"""The catalogue: every stored source, with its tracks' words and addresses.

It grows by one small file for each file of tracks, and one that is missing or damaged is made
again from its tracks.
"""

import json
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from jegal.background import concurrently
from jegal.corpus import format, format_1
from jegal.corpus.lookup import first_rows
from jegal.corpus.reading import read_description
from jegal.errors import JegalError
from jegal.media.clock import SAMPLES_PER_FRAME, to_frames
from jegal.storage import Location

_REMOTE_READS = 32  # at once, to hide the latency of S3


def read_catalogue(
    root: Location, columns: list[str] | None = None, *, repair: bool = False
) -> pa.Table:
    """A row for each stored source, whether or not it is still listed.

    With `repair`, which needs the corpus's lock, a file that had to be made again is stored.
    """
    columns = columns or format.CATALOGUE_SCHEMA.names
    is_format_1 = read_description(root)["format_version"] == 1
    files = (
        format_1.stored_files(root) if is_format_1 else format.parquet_files(root / format.TRACKS)
    )
    catalogued = set(map(format.name_of, format.parquet_files(root / format.CATALOGUE)))

    def read(tracks: Location) -> pa.Table:
        if is_format_1:
            return format_1.describe(tracks).select(columns)
        file = format.catalogue_file(root, format.name_of(tracks))
        if format.name_of(tracks) in catalogued:  # its writer may have been killed between the two
            with suppress(JegalError), format.reading(file):
                part = format.read_table(file, format.CATALOGUE_SCHEMA, columns)
                if int(part.schema.metadata[b"tracks_bytes"]) == tracks.info().size:
                    return part.select(columns).replace_schema_metadata()
        with format.reading(tracks), tracks.local_copy() as path:
            format.open_parquet(path).scan_contents()  # or damage would be catalogued as sound
            part = describe(path, format.name_of(tracks))
        if repair:
            format.write_table(file, part)
        return part.select(columns).replace_schema_metadata()

    parts = concurrently(read, files, 1 if root.is_local else _REMOTE_READS)
    table = pa.concat_tables([format.CATALOGUE_SCHEMA.empty_table().select(columns), *parts])
    # A worker that is stopped just after its commit leaves sources that are then stored again.
    first = first_rows(table["source"])
    return table if first.all() else table.filter(first)


def write_addresses(root: Location, tracks: pa.StructArray) -> None:
    """Where each of the catalogue's `tracks` is stored, in one file for readers to open."""
    columns = {name: tracks.field(name) for name in format.ADDRESS_SCHEMA.names}
    format.write_table(root / format.ADDRESSES, pa.table(columns))


def describe(tracks: Path, name: str) -> pa.Table:
    """The catalogue's rows for a local file of tracks, which is or will be stored as `name`."""
    parquet, size, small = (
        format.open_parquet(tracks),
        tracks.stat().st_size,
        [*format.SMALL_COLUMNS],
    )
    rows = format.check_columns(parquet.read(small, use_threads=False), format.TRACK_SCHEMA, small)
    footer, ends = parquet.metadata, format.chunk_bounds(parquet.metadata, size)[..., 1]
    leaves = [footer.schema.column(i).path.partition(".")[0] for i in range(footer.num_columns)]
    crops_bytes = json.loads(footer.metadata[b"crops_bytes"])

    def offset(row_group: int, column: str, length: int | None) -> int | None:
        return int(ends[row_group, leaves.index(column)]) - length if length else None

    of_source: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for place, row in enumerate(rows.to_pylist()):
        frames = to_frames(row["end"]) - to_frames(row["start"])
        motion_bytes = frames * math.prod(row["motion_shape"]) * format.MOTION_TYPE.itemsize
        audio_bytes = row["has_audio"] * frames * SAMPLES_PER_FRAME * format.AUDIO_TYPE.itemsize
        address = {
            "file": name,
            "row_group": place,
            "motion_offset": offset(place, "motion", motion_bytes),
            "audio_offset": offset(place, "audio", audio_bytes),
            "crops_offset": offset(place, "crops", crops_bytes[place]),
            "crops_bytes": crops_bytes[place],
        }
        of_source[row["source"]].append(row | address)
    sources = [
        {
            "source": key,
            "path": path,
            "fingerprint": of_source[key][0]["fingerprint"] if of_source[key] else None,
            "dropped": list(map(tuple, dropped)),
            "tracks": of_source[key],
        }
        for key, (path, dropped) in json.loads(footer.metadata[b"sources"]).items()
    ]
    schema = format.CATALOGUE_SCHEMA.with_metadata({"tracks_bytes": str(size)})
    return pa.Table.from_pylist(sources, schema)
