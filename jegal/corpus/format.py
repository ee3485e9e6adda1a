"""The files of a corpus and their columns. docs/corpus.md describes them for users."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.errors import JegalError
from jegal.storage import Location

FORMAT_VERSION = 2
SPLITS = ("train", "validation", "test")

DESCRIPTION = "corpus.json"
INDEX = "index.parquet"
SOURCES = "sources.parquet"
ADDRESSES = "addresses.parquet"
TRACKS = "tracks"
CATALOGUE = "catalogue"

WORD = pa.struct({"text": pa.string(), "start": pa.float64(), "end": pa.float64()})
DROPPED = pa.struct({"start": pa.float64(), "end": pa.float64(), "reason": pa.string()})

# What a manifest says about a source is kept out of its tracks, so relabelling costs no work.
LABELS = {
    "speaker": pa.string(),
    "recording": pa.string(),
    "split": pa.string(),
    "labels": pa.map_(pa.string(), pa.string()),
}
SMALL_COLUMNS = {
    "source": pa.string(),
    "row": pa.int32(),
    "video": pa.string(),
    "start": pa.float64(),
    "end": pa.float64(),
    "fingerprint": pa.string(),
    "language": pa.string(),
    "words": pa.list_(WORD),
    "has_audio": pa.bool_(),
    "motion_shape": pa.list_(pa.int32()),
}
# Where a track is stored. The offsets are those of its first value in the file, in bytes.
ADDRESS = {
    "file": pa.string(),
    "row_group": pa.int32(),
    "motion_offset": pa.int64(),
    "audio_offset": pa.int64(),
    "crops_offset": pa.int64(),
    "crops_bytes": pa.int64(),
}
INDEX_SCHEMA = pa.schema(SMALL_COLUMNS | LABELS)
TRACK_SCHEMA = pa.schema(
    {
        **SMALL_COLUMNS,
        "motion": pa.list_(pa.float32()),
        "audio": pa.binary(),
        "crops": pa.binary(),
        "crop_boxes": pa.list_(pa.float32()),
    }
)
CATALOGUE_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "path": pa.string(),  # of its main file, when it was stored
        "fingerprint": pa.string(),
        "dropped": pa.list_(DROPPED),
        "tracks": pa.list_(pa.struct(SMALL_COLUMNS | ADDRESS)),
    }
)
SOURCE_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "video": pa.string(),
        "place": pa.string(),
        "origin": pa.string(),
        "reason": pa.string(),
        "dropped": pa.list_(DROPPED),
        **LABELS,
    }
)
MOTION_TYPE = np.dtype("<f4")
AUDIO_TYPE = np.dtype("<i2")


def tracks_file(root: Location, name: str) -> Location:
    return root / f"{TRACKS}/{name}.parquet"


def catalogue_file(root: Location, name: str) -> Location:
    return root / f"{CATALOGUE}/{name}.parquet"


def name_of(file: Location) -> str:
    return file.name.removesuffix(".parquet")


def parquet_files(folder: Location) -> list[Location]:
    return [file for file in folder.files() if file.name.endswith(".parquet")]


def row_writer(path: Any, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
    """For files of large rows. Each write is a row group, whose values can be read as bytes."""
    # Without compression and in one page, a column's values are the last bytes of its chunk.
    return pq.ParquetWriter(
        path,
        schema,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
        data_page_size=2**31 - 1,
        **options,
    )


def chunk_end(footer: pq.FileMetaData, row_group: int, column: int) -> int:
    """The byte after a column's last value, in a file of `row_writer`."""
    chunk = footer.row_group(row_group).column(column)
    return chunk.data_page_offset + chunk.total_compressed_size


def damaged(file: Location) -> JegalError:
    return JegalError(f"{file} is damaged: delete it and preprocess again")


@contextmanager
def opened(file: Location) -> Iterator[pa.NativeFile]:
    with file.open() as stream:
        try:
            yield stream
        except pa.ArrowInvalid as error:
            raise damaged(file) from error


def read_table(file: Location, columns: list[str] | None = None) -> pa.Table:
    content = file.path if file.is_local else pa.BufferReader(file.read_bytes())  # one request
    try:
        return pq.ParquetFile(content).read(columns, use_threads=False)
    except pa.ArrowInvalid as error:
        raise damaged(file) from error


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, compression="zstd")
