"""Matching what a command lists with what a corpus already holds, a batch at a time."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.catalogue import read_catalogue
from jegal.corpus.identity import (
    Entry,
    check_one_speaker_each,
    distinct_key,
    fingerprint,
    identify_each,
)
from jegal.corpus.lookup import Lookup, first_rows
from jegal.errors import JegalError
from jegal.recordings.source import Source
from jegal.recordings.sources import iter_sources
from jegal.storage import Location

log = logging.getLogger(__name__)

Listed = tuple[Entry, Source]
ENTRY_SCHEMA = pa.schema(map(format.SOURCE_SCHEMA.field, Entry._fields[:-1]))  # `other_key` is last
_BATCH = 2048


class Stored(NamedTuple):
    """Where a source that a corpus or an index holds was listed."""

    origin: str
    path: str
    place: str
    rejected: bool = False


class Matcher:
    """Gives the sources that `origin` lists their keys and labels in the corpus `root`."""

    def __init__(self, root: Location, origin: str) -> None:
        self._origin = origin
        self.earlier = ENTRY_SCHEMA.empty_table()  # what the corpus listed after its last run
        stored = format.CATALOGUE_SCHEMA.empty_table()
        if (root / format.SOURCES).exists():
            self.earlier = format.read_table(root / format.SOURCES, ENTRY_SCHEMA).combine_chunks()
        if (root / format.DESCRIPTION).exists():
            stored = read_catalogue(root, ["source", "path", "fingerprint"])
        self._by_key, self._by_place = Lookup(self.earlier, "source"), Lookup(self.earlier, "place")
        self._stored = Lookup(stored, "source")

    def batches(self, listed: Iterable[Listed]) -> Iterator[tuple[pa.Table, list[Source | None]]]:
        """The entries, and for each its source if that is still to be processed."""
        current = deferring_to_manifests(self._origin, listed, self._beside_manifests())
        while batch := list(islice(current, _BATCH)):
            entries = self._match(batch)
            is_stored = self._stored.has([entry.source for entry in entries])
            new = [
                None if stored or entry.reason else source
                for entry, (_, source), stored in zip(entries, batch, is_stored, strict=True)
            ]
            table = pa.table(list(zip(*entries, strict=True))[:-1], schema=ENTRY_SCHEMA)
            origins = table["origin"].fill_null(self._origin)
            yield table.set_column(table.column_names.index("origin"), "origin", origins), new

    def __contains__(self, key: object) -> bool:
        return key in self._by_key or key in self._stored

    def _match(self, batch: list[Listed]) -> list[Entry]:
        entries = [entry for entry, _ in batch]
        has_other = self._stored.has([entry.other_key or "" for entry in entries])
        has_own = self._stored.has([entry.source for entry in entries])
        for i in np.flatnonzero(has_other & ~has_own).tolist():
            entries[i] = entries[i]._replace(source=str(entries[i].other_key))
        olds = _entries(self._by_key, [entry.source for entry in entries])
        # A key that is taken at another place belongs to a namesake, or its file has moved.
        pairs = list(enumerate(zip(entries, olds, strict=True)))
        unclear = [i for i, (entry, old) in pairs if old and old.place != entry.place]
        unindexed = [i for i, (_, old) in pairs if not old]  # new, or stored by a stopped run
        stored = self._stored.rows([entries[i].source for i in unindexed])
        unclear += [
            i for i, row in zip(unindexed, stored, strict=True) if row and row[1] != entries[i].path
        ]
        unclear = [i for i in unclear if not entries[i].reason]
        if unclear:
            found = concurrently(self._distinct_key, [(entries[i], batch[i][1]) for i in unclear])
            for i, key, old in zip(unclear, found, _entries(self._by_key, found), strict=True):
                entries[i], olds[i] = entries[i]._replace(source=key), old
        # An edited file has a new key, and is known by its place.
        places = [entry.place for entry, old in zip(entries, olds, strict=True) if not old]
        edited = iter(_entries(self._by_place, places))
        return [
            _inheriting_labels(entry, old or next(edited), self._origin)
            for entry, old in zip(entries, olds, strict=True)
        ]

    def _distinct_key(self, listed: Listed) -> str:
        entry, source = listed
        own = cache(lambda: fingerprint(source).rpartition("/")[2])

        def path_of(key: str) -> str | None:
            (old,) = _entries(self._by_key, [key])
            (stored,) = self._stored.rows([key])
            return old.path if old else stored[1] if stored else None

        def has_content(key: str) -> bool:
            (stored,) = self._stored.rows([key])
            return not stored or not stored[2] or stored[2].rpartition("/")[2] == own()

        return distinct_key(entry.source, entry.path, self, path_of, has_content)

    def _beside_manifests(self) -> list[Stored]:
        """The earlier rows that `deferring_to_manifests` needs, which in most runs are none."""
        below = json.dumps([self._origin.rstrip("/")]).removesuffix('"]')
        rows = self.earlier.select(["origin", "place", "reason"])
        rows = rows.filter(pc.starts_with(rows["place"], below))
        if pc.all(pc.equal(rows["origin"], self._origin), min_count=0).as_py():
            return []
        return [
            Stored(origin, json.loads(place)[0], place, bool(reason))
            for origin, place, reason in zip(*rows.to_pydict().values(), strict=True)
        ]


def distinct_entries(listed: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Without rows that are listed twice, and which rows those are that stay.

    Refuses a recording whose speech would be attributed to two speakers.
    """
    first = first_rows(listed["source"])
    if first.all():
        return listed, first
    twice = listed.filter(pc.is_in(listed["source"], listed["source"].filter(~first)))
    check_one_speaker_each(map(Entry, *twice.to_pydict().values()))
    return listed.filter(first), first


def _entries(earlier: Lookup, texts: list[str]) -> list[Entry | None]:
    return [Entry(*row) if row else None for row in earlier.rows(texts)]


def _is_manifest(origin: str, path: str) -> bool:
    """Whether `origin` names the file in a table, and is not that file or a folder above it."""
    return not f"{path}/".startswith(f"{origin.rstrip('/')}/")


def deferring_to_manifests(
    origin: str, listed: Iterable[Listed], earlier: list[Stored]
) -> Iterator[Listed]:
    """Keep a manifest's rows for a file that a folder also lists, as they say more about it."""
    own = {old.path for old in earlier if old.origin == origin}
    rows = defaultdict(list)
    for old in earlier:
        is_below = old.path not in own and not _is_manifest(origin, old.path)
        if is_below and _is_manifest(old.origin, old.path):
            rows[old.path].append(old)

    places: dict[str, set[str]] = defaultdict(set)
    rejected: list[Listed] = []
    for pair in listed:
        if not (olds := rows and rows.get(pair[0].path)):
            yield pair
            continue
        for old in olds:
            places[old.origin].add(old.place)
        if all(old.rejected for old in olds):
            rejected.append(pair)

    # If the manifest is gone, keep its stored rows, and retry its rejected files as now listed.
    unclaimed = {entry.path for entry, _ in rejected}
    for manifest in sorted(places):
        log.info("Keeping %d of the sources as %s lists them.", len(places[manifest]), manifest)
        for entry, source in _read_again(manifest, places[manifest]):
            unclaimed.discard(entry.path)
            yield entry, source
    yield from (pair for pair in rejected if pair[0].path in unclaimed)


def _read_again(manifest: str, places: set[str]) -> Iterator[Listed]:
    """Its rows at `places`, whose files may have been edited since they were stored."""
    with suppress(JegalError):
        for entry, source in identify_each(iter_sources(manifest)):
            if entry.place in places:
                yield entry._replace(origin=manifest), source


def _inheriting_labels(new: Entry, old: Entry | None, origin: str) -> Entry:
    """A folder takes no label away."""
    if old is None or _labels(old) == _labels(new) or _is_manifest(new.origin or origin, new.path):
        return new
    return new._replace(
        speaker=old.speaker or new.speaker,
        recording=new.recording if old.recording == old.video else old.recording,
        split=old.split or new.split,
        labels=old.labels or new.labels,
    )


_labels = attrgetter(*format.LABELS)
