"""A stored corpus of synthetic tracks with RGB features. Writing it needs no video library."""

from collections.abc import Iterator
from itertools import count

import loader_data as data
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus import format
from jegal.corpus.catalogue import read_catalogue
from jegal.corpus.feature_files import write_features
from jegal.corpus.reading import Corpus
from jegal.corpus.writing import TrackWriter, open_for_writing
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.training.batches import Batches


def write_corpus(root: Location, stored: int, crops: bytes | None = None) -> None:
    open_for_writing(root, PreprocessSettings())
    with TrackWriter(root) as writer:
        for n in range(stored):
            writer.add(str(n), None, [data.track_row(n, crops if n < data.CROP_TRACKS else None)])
    write_index(root, stored)
    tracks = Corpus(root).tracks()
    write_features(root, "rgb", list(tracks), map(data.features, range(len(tracks))))


def write_index(root: Location, tracks: int) -> None:
    """With more `tracks` than are stored, several names stand for each."""
    stored = pc.list_flatten(read_catalogue(root)["tracks"]).combine_chunks()
    rows = pa.Table.from_struct_array(stored).take(np.arange(tracks) % len(stored))
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    columns |= {name: pa.nulls(tracks, kind) for name, kind in format.LABELS.items()}
    columns |= dict.fromkeys(("source", "video"), pa.array([f"{n:032}" for n in range(tracks)]))
    columns |= {"split": ["train"] * tracks, "labels": [[]] * tracks}
    schema = format.INDEX_SCHEMA.with_metadata({"split_by": "manifest"})
    format.write_table(root / format.INDEX, pa.table(columns, schema))
    addresses = {name: columns[name] for name in ("source", "row", *format.ADDRESS)}
    format.write_table(root / format.ADDRESSES, pa.table(addresses))
    format.write_table(root / format.SOURCES, format.SOURCE_SCHEMA.empty_table())


def clips_of_steps(batches: Batches) -> Iterator[int]:
    return (len(parts[0].origins) for epoch in count() for parts in batches(epoch, 0))
