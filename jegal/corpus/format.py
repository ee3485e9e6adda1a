"""The files of a corpus and their columns. docs/corpus.md describes them for users."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.storage import Location

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")

DESCRIPTION = "corpus.json"
INDEX = "index.parquet"
SOURCES = "sources.parquet"

WORD = pa.struct({"text": pa.string(), "start": pa.float64(), "end": pa.float64()})
DROPPED = pa.struct({"start": pa.float64(), "end": pa.float64(), "reason": pa.string()})

INDEX_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "row": pa.int32(),
        "video": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "speaker": pa.string(),
        "recording": pa.string(),
        "language": pa.string(),
        "split": pa.string(),
        "labels": pa.map_(pa.string(), pa.string()),
        "words": pa.list_(WORD),
        "has_audio": pa.bool_(),
        "motion_shape": pa.list_(pa.int32()),
    }
)
TRACK_SCHEMA = pa.schema(
    [
        *INDEX_SCHEMA,
        ("motion", pa.list_(pa.float32())),
        ("audio", pa.binary()),
        ("crops", pa.binary()),
        ("crop_boxes", pa.list_(pa.float32())),
    ]
)
SOURCE_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "video": pa.string(),
        "place": pa.string(),
        "origin": pa.string(),
        "reason": pa.string(),
        "dropped": pa.list_(DROPPED),
    }
)
FEATURE_SCHEMA = pa.schema({"features": pa.binary()})
FEATURE_WIDTH = 1024
FEATURE_TYPE = np.dtype("<f2")
AUDIO_TYPE = np.dtype("<i2")


def tracks_file(root: Location, source: str) -> Location:
    return root / f"tracks/{source}.parquet"


def features_file(root: Location, backbone: str, source: str) -> Location:
    return root / f"features/{backbone}/{source}.parquet"


def row_writer(path: Any, schema: pa.Schema) -> pq.ParquetWriter:
    """For files of large rows. Each write is a row group, which can then be read alone."""
    # Sound, video and floats hardly compress, and trying would slow every read.
    return pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=False, write_statistics=False
    )


def read_table(file: Location, columns: list[str] | None = None) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read(columns)


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, compression="zstd")
