"""Writing a corpus's tables, from its catalogue and from what is listed now."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus import format, format_1
from jegal.corpus.catalogue import read_catalogue, write_addresses
from jegal.corpus.lookup import first_rows
from jegal.corpus.reading import read_description
from jegal.corpus.splits import MEMBER_SCHEMA, assign_splits
from jegal.storage import Location

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 16_384
_PATH = r'^\["(?P<path>(?:[^"\\]|\\.)*)"'  # the first text in a place
_MISSING = "its tracks are missing from the corpus: preprocess it again"


def with_other_origins(origin: str, listed: pa.Table, earlier: pa.Table) -> pa.Table:
    """All that `origin` lists now, and what came from other origins, in the order of names."""
    kept = pc.not_equal(earlier["origin"], origin)
    others = earlier.filter(kept)
    for column in ("source", "place") if len(others) else ():
        others = others.filter(pc.invert(pc.is_in(others[column], listed[column])))
    entries = pa.concat_tables([listed, others])
    return entries.sort_by([("video", "ascending"), ("source", "ascending")])


def write_index(
    root: Location,
    entries: pa.Table,
    earlier_keys: pa.ChunkedArray,
    failures: Mapping[str, str],
    check_lock: Callable[[], None],
) -> tuple[pa.Table, str]:
    """Returns the table of sources, and what the tracks were split by."""
    _release_memory()
    catalogue = read_catalogue(root, repair=True)
    sources = _sources(entries, catalogue, failures)
    tracks = pc.list_flatten(catalogue["tracks"]).combine_chunks()
    del catalogue  # it holds a second copy of every word
    _release_memory()
    check_lock()
    moving_files: AbstractContextManager[None] = nullcontext()
    if read_description(root)["format_version"] == 1:
        moving_files = format_1.moving_files(root, entries["source"], earlier_keys)
    else:
        write_addresses(root, tracks)  # of unlisted ones too, so it serves the last index as well
    owners = pc.index_in(tracks.field("source"), entries["source"])
    ranks = pa.table({name: tracks.field(name) for name in ("video", "start", "source", "row")})
    order = pc.sort_indices(ranks, [(name, "ascending") for name in ranks.column_names])
    order = order.filter(owners.is_valid().take(order))

    paths = pc.struct_field(pc.extract_regex(entries["place"], _PATH), "path")
    labels = entries.select(list(format.LABELS)).append_column("path", paths)
    labels = _with(labels, "recording", _recordings(entries, paths)).take(owners.take(order))
    contents = pc.replace_substring_regex(tracks.field("fingerprint").take(order), "/.*", "")
    members = labels.append_column("content", contents).select(MEMBER_SCHEMA.names)
    _release_memory()
    splits, unit = assign_splits(members)
    labels = _with(labels, "split", splits)

    schema = format.INDEX_SCHEMA.with_metadata({"split_by": unit})
    with (
        moving_files,
        (root / format.INDEX).writing() as path,
        format.table_writer(path, schema) as writer,
    ):
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = pa.Table.from_struct_array(tracks.take(order[first : first + _ROWS_AT_ONCE]))
            for name in format.LABELS:
                rows = rows.append_column(name, labels[name].slice(first, _ROWS_AT_ONCE))
            writer.write_table(rows.select(schema.names).cast(schema))
        check_lock()
    format.write_table(root / format.SOURCES, sources)
    return sources, unit


def _sources(entries: pa.Table, catalogue: pa.Table, failures: Mapping[str, str]) -> pa.Table:
    """A stored source without tracks has the reason of its longest dropped stretch."""
    counts = pc.list_value_length(catalogue["tracks"])
    empty = catalogue.select(["source", "dropped"]).filter(pc.equal(counts, 0))
    reasons = dict(failures) | {
        row["source"]: max(row["dropped"], key=lambda part: part["end"] - part["start"])["reason"]
        for row in empty.to_pylist()
        if row["dropped"]
    }
    failed = pc.index_in(entries["source"], pa.array(reasons, pa.string()))
    reason = pc.coalesce(entries["reason"], pa.array(reasons.values(), pa.string()).take(failed))
    stored = pc.index_in(entries["source"], catalogue["source"])
    reason = pc.if_else(stored.is_null(), reason.fill_null(_MISSING), reason)
    reason = pc.if_else(pc.greater(counts.take(stored), 0).fill_null(False), None, reason)
    nothing = pa.array([[]], catalogue["dropped"].type)
    dropped = pa.concat_arrays([*catalogue["dropped"].chunks, nothing])
    sources = entries.append_column("dropped", dropped.take(stored.fill_null(len(catalogue))))
    return _with(sources, "reason", reason).select(format.SOURCE_SCHEMA.names)


def _recordings(entries: pa.Table, paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each source's recording. Without one, it shares that of its file's other stretches.

    Its name stands in for a missing one, and one file may be listed under several names.
    """
    recordings = entries["recording"]
    unnamed = pc.equal(recordings, entries["video"])
    ranked = pa.table({"unnamed": unnamed, "recording": recordings, "path": paths})
    ranked = ranked.sort_by([("unnamed", "ascending"), ("recording", "ascending")])
    of_file = ranked.filter(first_rows(ranked["path"]))
    shared = of_file["recording"].take(pc.index_in(paths, of_file["path"]))
    return pc.if_else(unnamed, shared, recordings)


def report_losses(earlier: pa.Table, entries: pa.Table, origin: str) -> None:
    """Warn of stored sources that are no longer listed, or that have lost labels."""
    earlier = earlier.filter(earlier["reason"].is_null())
    now = pc.coalesce(*(pc.index_in(earlier[name], entries[name]) for name in ("source", "place")))
    if len(gone := earlier["video"].filter(now.is_null())):
        log.warning(
            "Left out of the corpus what %s no longer lists: %d of its sources, such as %s.",
            origin, len(gone), gone[0],
        )  # fmt: skip
    moved = pc.not_equal(earlier["origin"], entries["origin"].take(now)).fill_null(False)
    old, new = earlier.filter(moved), entries.take(now.filter(moved))
    if len(unlabelled := old.filter((_has_labels(old) & ~_has_labels(new)).any(axis=0))):
        log.warning(
            "%s gives %d of its sources fewer labels (speaker, split or others) than they had: "
            "preprocess %s again to get them back.",
            origin, len(unlabelled), unlabelled["origin"][0],
        )  # fmt: skip


def _has_labels(entries: pa.Table) -> np.ndarray:
    """[3, N], for the speaker, the split and the other labels."""
    others = entries["labels"].cast(
        pa.list_(pa.struct(dict.fromkeys(["key", "value"], pa.string())))
    )
    found = [
        entries["speaker"].is_valid(),
        entries["split"].is_valid(),
        pc.list_value_length(others),
    ]
    return np.array([column.to_numpy() for column in found], bool)


def _release_memory() -> None:
    """Arrow's allocator keeps freed memory for a while, so the steps' peaks would add up."""
    pa.default_memory_pool().release_unused()


def _with(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)
