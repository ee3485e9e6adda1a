"""Copying a corpus into the current format. The original is only read."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.catalogue import read_catalogue, write_addresses
from jegal.corpus.feature_files import FeatureFiles, by_file, write_features
from jegal.corpus.groups import Group, grouped
from jegal.corpus.reading import Corpus, read_description
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.corpus.writing import (
    Dropped,
    TrackWriter,
    check_target,
    read_rows,
    remove_partial_files,
    stored_layout,
)
from jegal.errors import JegalError
from jegal.jobs.executor import Work, execute_all
from jegal.media.clock import FRAME_RATE
from jegal.storage import Location, prefetched
from jegal.workspace import check_lasting, copy_folder, exclusively

_GROUP_SECONDS = 1800


@dataclass(frozen=True)
class Converted:
    corpus: str  # the new folder
    format_version: int
    tracks: int


class _Stored(NamedTuple):
    key: str
    path: str | None
    dropped: list[Dropped]
    file: str | None  # None if it has no tracks
    row_groups: list[int]
    seconds: float


def convert(corpus: Corpus, target: Location) -> Converted:
    """The copy has the same identity and splits, and only the sources that are still listed."""
    check_lasting(target, "--out")
    check_target(target)
    description = read_description(corpus.root) | {
        "format_version": format.FORMAT_VERSION,
        "layout": list(stored_layout(corpus.root)),
        "copy_of": corpus.identity(),
    }
    _check_is_its_copy(corpus, target, description)
    with exclusively(target):
        (target / format.DESCRIPTION).write_bytes(json.dumps(description, indent=2).encode())
        groups = list(grouped(_uncopied(corpus, target), lambda s: s.seconds, _GROUP_SECONDS))
        _run("Copying", partial(_copy_sources, corpus.root, target), groups, corpus, target)
        tracks = read_catalogue(target, repair=True)["tracks"]
        write_addresses(target, pc.list_flatten(tracks).combine_chunks())
        format.write_table(target / format.INDEX, corpus.index)
        copy_folder(corpus.root / "backbones", target / "backbones")
        format.write_table(target / format.SOURCES, corpus.source_table())
        for encoder in {file.parent.name for file in (corpus.root / format.FEATURES).files()}:
            files = list(_uncopied_features(corpus, Corpus(target), encoder))
            copy = partial(_copy_features, TrackReader(corpus.root), target, encoder)
            _run("Copying features", copy, files, corpus, target)
        remove_partial_files(target)
    return Converted(str(target), format.FORMAT_VERSION, len(corpus.index))


def _check_is_its_copy(corpus: Corpus, target: Location, description: dict[str, Any]) -> None:
    """Only an earlier copy, to which nothing has been added, may be continued."""
    if not (target / format.DESCRIPTION).exists():
        return
    is_copy = target != corpus.root and read_description(target) == description
    if is_copy and (target / format.SOURCES).exists():
        is_copy = Corpus(target).identity() == corpus.identity()
    if not is_copy:
        raise JegalError(f"{target} already holds a corpus: give --out a new or empty folder")


def _run(
    title: str, copy: Callable[[Any], None], groups: list[Group], corpus: Corpus, target: Location
) -> None:
    seconds = [group.weight for group in groups]
    work = Work(title, partial(partial, copy), groups, seconds, light=True)
    execute_all(work, corpus.root, target)


def _uncopied(corpus: Corpus, target: Location) -> Iterator[_Stored]:
    listed = corpus.source_column("source")
    catalogue, copied = read_catalogue(corpus.root), read_catalogue(target, ["source"])["source"]
    keys = catalogue["source"]
    if not pc.all(pc.is_in(corpus.index["source"], keys), min_count=0).as_py():
        raise JegalError(f"{corpus.root} lacks files of tracks: preprocess its sources again")
    wanted = pc.and_not(pc.is_in(keys, listed), pc.is_in(keys, copied))
    for batch in catalogue.filter(wanted).to_batches(1024):
        for source in batch.to_pylist():
            tracks = source["tracks"]
            yield _Stored(
                source["source"],
                source["path"],
                [Dropped(**part) for part in source["dropped"]],
                tracks[0]["file"] if tracks else None,
                [track["row_group"] for track in tracks],
                sum(track["end"] - track["start"] for track in tracks),
            )


def _copy_sources(root: Location, target: Location, group: Group[_Stored]) -> None:
    sources = group.items()
    files = {s.file: format.tracks_file(root, s.file) for s in sources if s.file}
    with prefetched(files.values()), TrackWriter(target) as writer:
        for name, neighbours in groupby(sources, lambda source: source.file):
            if name is None:
                for source in neighbours:
                    writer.add(source.key, source.path, source.dropped)
                continue
            with files[name].local_copy() as path:
                with format.reading(files[name]):
                    parquet = format.open_parquet(path)
                for source in neighbours:
                    rows = read_rows(files[name], parquet, source.row_groups)
                    writer.add(source.key, source.path, chain(source.dropped, rows))


def _uncopied_features(
    corpus: Corpus, copy: Corpus, encoder: str
) -> Iterator[Group[tuple[Track, Track]]]:
    """Each new file's tracks, old and new, whose features only the original has."""
    stored, copied = (
        FeatureFiles(c.root, encoder).has(c.tracks().addresses) for c in (corpus, copy)
    )
    for places in by_file(copy.tracks().addresses, stored & ~copied):
        pairs = list(zip(corpus.tracks().take(places), copy.tracks().take(places), strict=True))
        yield Group.of(pairs, sum(old.frames for old, _ in pairs) / FRAME_RATE)


def _copy_features(
    reader: TrackReader, target: Location, encoder: str, group: Group[tuple[Track, Track]]
) -> None:
    old, new = zip(*group.items(), strict=True)
    features = concurrently(lambda track: reader.features(track, range(track.frames), encoder), old)
    write_features(target, encoder, new, features)
