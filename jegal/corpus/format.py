"""The files of a corpus and their columns. docs/corpus.md describes them for users."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.errors import JegalError, as_storage_errors
from jegal.storage import Location

FORMAT_VERSION = 2
SPLITS = ("train", "validation", "test")

DESCRIPTION = "corpus.json"
INDEX = "index.parquet"
SOURCES = "sources.parquet"
ADDRESSES = "addresses.parquet"
TRACKS = "tracks"
CATALOGUE = "catalogue"
FEATURES = "features"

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
ADDRESS_SCHEMA = pa.schema({"source": pa.string(), "row": pa.int32()} | ADDRESS)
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


def row_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """For files of large rows. Each write is a row group, whose values can be read as bytes."""
    # Without compression and in one page, a column's values are the last bytes of its chunk.
    return pq.ParquetWriter(
        path,
        schema,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
        data_page_size=2**31 - 1,
        write_page_checksum=True,
    )


def chunk_bounds(footer: pq.FileMetaData, file_bytes: int) -> np.ndarray:
    """[row groups, columns, 2]: each chunk's first byte and its end, in a file of `row_writer`.

    A footer has no checksum, so this refuses one whose chunks overlap or do not fit in the file.
    """
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(column) for group in groups for column in range(footer.num_columns))
    stated = [
        (c.data_page_offset, c.total_compressed_size, c.total_uncompressed_size) for c in chunks
    ]
    first, size, plain_size = np.array(stated, np.int64).reshape(-1, 3).T
    bounds = np.stack([first, first + size], axis=1)
    # The file starts with 4 bytes of its own, and has 8 after its footer.
    edges = [4, *bounds.ravel(), file_bytes - footer.serialized_size - 8]
    if (size != plain_size).any() or (np.diff(edges) < 0).any():
        raise ValueError("the footer does not describe the file")
    return bounds.reshape(-1, footer.num_columns, 2)


def damaged(file: Location) -> JegalError:
    return JegalError(f"{file} is damaged: delete it, and {_remedy(file)}")


def missing(file: Location) -> JegalError:
    return JegalError(f"{file} is missing: {_remedy(file)}")


def _remedy(file: Location) -> str:
    if file.parent.parent.name == FEATURES:
        return "run the command again"
    return "preprocess each of the corpus's folders and manifests again"


@contextmanager
def reading(file: Location) -> Iterator[None]:
    """Within the block, a failure to find or understand `file` becomes one line that names it."""
    try:
        with as_storage_errors("read", file):
            yield
    except FileNotFoundError as error:
        raise missing(file) from error
    except (JegalError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        if getattr(error, "errno", None):  # the system's refusal; Arrow's own OSErrors have none
            raise
        raise damaged(file) from error


def open_parquet(content: Any, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    return pq.ParquetFile(content, metadata=footer, page_checksum_verification=True)


def check_columns(table: pa.Table, schema: pa.Schema, columns: list[str]) -> pa.Table:
    """`table`, if it is sound and has these columns of `schema`. For use within `reading`."""
    table.validate(full=True)
    if any(table.field(name) != schema.field(name) for name in columns):
        raise ValueError("a column has another type")
    return table


def read_table(file: Location, schema: pa.Schema, columns: list[str] | None = None) -> pa.Table:
    columns = columns or schema.names
    with reading(file):
        content = file.path if file.is_local else pa.BufferReader(file.read_bytes())  # one request
        parquet = open_parquet(content)
        table = parquet.read(columns, use_threads=False)
        if len(table) != parquet.metadata.num_rows:
            raise damaged(file)
        return check_columns(table, schema, columns)


def table_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True)


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path, table_writer(path, table.schema) as writer:
        writer.write_table(table)
