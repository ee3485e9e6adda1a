"""Matching what a command lists with what a corpus already holds."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import pyarrow.parquet as pq

from jegal.corpus import format
from jegal.corpus.identity import Entry, distinct_key, fingerprint, identify_all
from jegal.corpus.writing import catalogued
from jegal.errors import JegalError
from jegal.recordings.source import Source
from jegal.recordings.sources import list_sources
from jegal.storage import Location

log = logging.getLogger(__name__)

Listed = tuple[Entry, Source]


class Stored(NamedTuple):
    """Where a source that a corpus or an index holds was listed."""

    origin: str
    path: str
    place: str
    rejected: bool = False


def match_listing(root: Location, origin: str, listed: Iterable[Listed]) -> dict[str, Listed]:
    """What to store for the sources that `origin` lists, by their keys in the corpus `root`."""
    earlier = catalogued(root)
    stored = [Stored(str(old.origin), old.path, old.place, bool(old.reason)) for old in earlier]
    matched = _with_distinct_keys(root, deferring_to_manifests(origin, listed, stored), earlier)
    known = {name: old for old in earlier for name in (old.place, old.source)}
    for key, (entry, source) in matched.items():
        old = known.get(key) or known.get(entry.place)
        if old and not _is_manifest(entry.origin or origin, entry.path):
            matched[key] = _inheriting_labels(entry, old), source
    return matched


def _is_manifest(origin: str, path: str) -> bool:
    """Whether `origin` names the file in a table, and is not that file or a folder above it."""
    return not f"{path}/".startswith(f"{origin.rstrip('/')}/")


def deferring_to_manifests(
    origin: str, listed: Iterable[Listed], earlier: list[Stored]
) -> list[Listed]:
    """Keep a manifest's rows for a file that a folder also lists, as they say more about it."""
    listed = list(listed)
    paths = {entry.path for entry, _ in listed if not _is_manifest(origin, entry.path)}
    paths -= {old.path for old in earlier if old.origin == origin}
    rows = [old for old in earlier if old.path in paths and _is_manifest(old.origin, old.path)]
    current: list[Listed] = []
    for manifest in sorted({row.origin for row in rows}):
        own = [row for row in rows if row.origin == manifest]
        log.info("Keeping %d of the sources as %s lists them.", len(own), manifest)
        current += _read_again(manifest, {row.place for row in own})
    # If the manifest is gone, keep its stored rows, and retry its rejected files as now listed.
    deferred = {entry.path for entry, _ in current} | {row.path for row in rows if not row.rejected}
    return [pair for pair in listed if pair[0].path not in deferred] + current


def _read_again(manifest: str, places: set[str]) -> list[Listed]:
    """Its rows at `places`, whose files may have been edited since they were stored."""
    try:
        sources = list_sources(manifest)
        entries = identify_all(sources)
    except JegalError:
        return []
    return [
        (entry._replace(origin=manifest), source)
        for entry, source in zip(entries, sources, strict=True)
        if entry.place in places
    ]


def _inheriting_labels(new: Entry, old: Entry) -> Entry:
    return new._replace(
        speaker=old.speaker or new.speaker,
        recording=new.recording if old.recording == old.video else old.recording,
        split=old.split or new.split,
        labels=old.labels or new.labels,
    )


def _with_distinct_keys(
    root: Location, listed: list[Listed], earlier: list[Entry]
) -> dict[str, Listed]:
    paths = {old.source: old.path for old in earlier}
    files = {
        file.name.removesuffix(".parquet"): file
        for folder in ("unlisted", "tracks")
        for file in (root / folder).files()
    }
    taken = paths.keys() | files.keys()

    def keyed(pair: Listed) -> Listed:
        entry, source = pair
        own = cache(lambda: fingerprint(source).rpartition("/")[2])

        def has_content(key: str) -> bool:
            stored = _stored_fingerprint(files[key]) if key in files else None
            return stored is None or stored.rpartition("/")[2] == own()

        if entry.reason:  # its files cannot be read
            return pair
        key = distinct_key(entry.source, entry.path, taken, paths.get, has_content)
        return entry._replace(source=key), source

    with ThreadPoolExecutor(16) as pool:  # on S3, each is a round trip
        return {pair[0].source: pair for pair in pool.map(keyed, listed)}


def _stored_fingerprint(tracks: Location) -> str | None:
    """None for a source of which everything was dropped."""
    with format.opened(tracks) as stream:
        column = pq.ParquetFile(stream).read(["fingerprint"])["fingerprint"]
    return column[0].as_py() if len(column) else None
