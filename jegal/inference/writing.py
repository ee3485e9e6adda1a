"""Embeddings as `.npz` or Parquet, written as they arrive. docs/embed.md gives the layouts."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jegal.inference.embedding import Embedding
from jegal.media.clock import FRAME_RATE

EMBEDDING_SUFFIXES = (".npz", ".parquet")
_SCHEMA = pa.schema(
    {
        "video": pa.string(),
        "kind": pa.string(),
        "text": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "visible": pa.bool_(),
        "embedding": pa.list_(pa.float32()),
    }
)
_ROWS_AT_ONCE = 2000


def write_npz(path: Path, results: Iterable[tuple[str, Embedding]], prefixed: bool) -> None:
    used: Counter[str] = Counter()
    with zipfile.ZipFile(path, "w") as archive:
        for name, embedding in results:
            # One recording can give several stretches.
            label = (
                f"{name}@{embedding.first_frame / FRAME_RATE:g}" if embedding.first_frame else name
            )
            used[label] += 1
            prefix = f"{label}{f'#{used[label]}' if used[label] > 1 else ''}/" if prefixed else ""
            for key, array in _arrays(embedding).items():
                with archive.open(f"{prefix}{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def write_parquet(path: Path, results: Iterable[tuple[str, Embedding]]) -> None:
    with pq.ParquetWriter(path, _SCHEMA, use_dictionary=["video", "kind", "text"]) as writer:
        # Short recordings share a row group, since the writer keeps a record of every group.
        waiting: list[pa.Table] = []
        for name, embedding in results:
            waiting += _tables(name, _arrays(embedding))
            if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
                writer.write_table(pa.concat_tables(waiting), 2 * _ROWS_AT_ONCE)
                waiting = []
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _arrays(embedding: Embedding) -> dict[str, np.ndarray]:
    arrays = {}
    if embedding.gesture is not None:
        arrays["gesture"], arrays["visible"] = embedding.gesture, np.asarray(embedding.visible)
        arrays["time"] = (embedding.first_frame + np.arange(len(embedding.gesture))) / FRAME_RATE
    if embedding.content is not None:
        arrays["content"] = embedding.content
        arrays["words"] = np.array([word.text for word in embedding.words], dtype=str)
        arrays["start"] = np.array([word.start for word in embedding.words], dtype=float)
        arrays["end"] = np.array([word.end for word in embedding.words], dtype=float)
    return arrays


def _tables(name: str, arrays: dict[str, np.ndarray]) -> Iterator[pa.Table]:
    def table(kind: str, **columns: np.ndarray) -> pa.Table:
        count, width = arrays[kind].shape
        vectors = pa.ListArray.from_arrays(np.arange(count + 1) * width, arrays[kind].ravel())
        given = {"video": [name] * count, "kind": [kind] * count, "embedding": vectors}
        given |= {key: pa.array(values, from_pandas=True) for key, values in columns.items()}
        return pa.table({key: given.get(key, pa.nulls(count)) for key in _SCHEMA.names}, _SCHEMA)

    if "gesture" in arrays:
        time = arrays["time"]
        yield table("gesture", start=time, end=time + 1 / FRAME_RATE, visible=arrays["visible"])
    if "content" in arrays:
        yield table("content", text=arrays["words"], start=arrays["start"], end=arrays["end"])
