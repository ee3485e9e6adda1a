"""The files of a corpus and their columns. docs/corpus.md describes them for users."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.errors import JegalError
from jegal.storage import Location

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")

DESCRIPTION = "corpus.json"
INDEX = "index.parquet"
SOURCES = "sources.parquet"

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
FEATURE_SCHEMA = pa.schema({"features": pa.binary(), "width": pa.int32()})
GESTSYNC_WIDTH = 1024
FEATURE_TYPE = np.dtype("<f2")
AUDIO_TYPE = np.dtype("<i2")


def tracks_file(root: Location, source: str) -> Location:
    return root / f"tracks/{source}.parquet"


def features_file(root: Location, encoder: str, source: str) -> Location:
    return root / f"features/{encoder}/{source}.parquet"


def row_writer(path: Any, schema: pa.Schema) -> pq.ParquetWriter:
    """For files of large rows. Each write is a row group, which can then be read alone."""
    # Sound, video and floats hardly compress, and trying would slow every read.
    return pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=False, write_statistics=False
    )


@contextmanager
def opened(file: Location) -> Iterator[pa.NativeFile]:
    with file.open() as stream:
        try:
            yield stream
        except pa.ArrowInvalid as error:
            raise JegalError(f"{file} is damaged: delete it and preprocess again") from error


def read_table(file: Location) -> pa.Table:
    with opened(file) as stream:
        return pq.ParquetFile(stream).read()


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, compression="zstd")
