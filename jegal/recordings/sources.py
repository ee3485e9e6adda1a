"""From what the user names (a video, a folder, a manifest or a dataset's list) to sources."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from jegal.background import concurrently
from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints.arrays import holds_points
from jegal.keypoints.openpose import frame_files
from jegal.keypoints.table import TABLE_SUFFIXES, is_keypoint_table
from jegal.progress import counted
from jegal.recordings.concurrently import map_concurrently
from jegal.recordings.datasets import PATS_COLUMNS, avspeech_rows, read_avspeech, read_pats
from jegal.recordings.file_index import FOLDER, FileIndex
from jegal.recordings.folders import folder_sources, visible_files
from jegal.recordings.manifest import MAIN_COLUMNS, read_manifest
from jegal.recordings.sidecars import RECORDING_SUFFIXES, suffix, with_sidecars
from jegal.recordings.source import Source, main_file
from jegal.storage import Location
from jegal.tables import read_long_table

log = logging.getLogger(__name__)

_HINTED_TABLES = 32
_NOT_SOURCES = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "is a workbook: save it as CSV"),
    **dict.fromkeys([".zip", ".tar", ".gz", ".tgz"], "is an archive: unpack it"),
    ".npz": "holds several arrays: save each as a .npy file, and list those in a manifest",
    ".h5": (
        "is an HDF5 file, which is not read (PATS's keep their words in a pickle): give PATS's "
        "interval table with the videos beside it, or save the poses as .npy"
    ),
}


def iter_sources(source: str, language: str | None = None) -> Iterator[Source]:
    """Everything that `source` stands for, one at a time, in an order that is repeatable.

    It suits a million sources: pass it to `corpus.identity.identify_each`. Each file remembers its
    size and date from one listing, and none is opened, except a table that may hold keypoints. So a
    .npy file in a folder comes as `features` with `kind_unknown`, which a `Recording` can open.

    A listed file that is missing still gives a source, so that it is rejected with a reason.
    `language` is that of a file or a folder, and chooses among subtitles; a table gives its own.
    A mistake in a manifest's row is raised when that row is reached, so read to the end before
    changing anything. A listing that fails is a `StorageError`.
    """
    if not source.strip():
        raise JegalError("the source is empty: name a video, a folder or a manifest")
    location = Location.of(source)
    try:
        if not location.exists():
            raise JegalError(f"{source} does not exist")
        if location.is_folder():
            yield from counted(_list_folder(location, source, language), "Listing sources")
        elif suffix(location) in TABLE_SUFFIXES and not is_keypoint_table(location):
            yield from counted(_list_table(location, source), "Listing sources")
        elif suffix(location) in _NOT_SOURCES:
            raise JegalError(f"{source} {_NOT_SOURCES[suffix(location)]}")
        else:
            yield one_source(location.address, language=language)
    except OSError as error:
        raise JegalError(f"cannot read {source}: {' '.join(str(error).split())}") from error


def list_sources(source: str, language: str | None = None) -> list[Source]:
    """Those of `iter_sources`, each of a known kind, in an order that depends on content alone."""

    def waits(found: Source) -> bool:
        return found.kind_unknown and not main_file(found).is_local

    return sorted(map_concurrently(with_kind, iter_sources(source, language), waits), key=_order)


def with_kind(source: Source) -> Source:
    """Read the header of a .npy file, if it is not known to hold keypoints or features."""
    if not source.kind_unknown:
        return source
    if holds_points(file := main_file(source)):
        return replace(source, keypoints=file, features=None, kind_unknown=False)
    return replace(source, kind_unknown=False)


def one_source(
    recording: str | Path | np.ndarray,
    audio: str | Path | None = None,
    transcript: str | Path | None = None,
    language: str | None = None,
) -> Source:
    """A file, an OpenPose folder or an array. Sidecars fill in what is not given."""
    file = None if isinstance(recording, np.ndarray) else Location.of(recording)
    if file is None:
        source = Source(name="the array")
    elif file.is_folder() and frame_files(file):
        source = Source(name=file.name, keypoints=file)
    else:
        source = _source_of(file.as_file())
    source = replace(
        source,
        audio=Location.of(audio).as_file() if audio else None,
        transcript=Location.of(transcript).as_file() if transcript else None,
        language=language,
    )
    return with_sidecars(source) if file else source


def _source_of(file: Location) -> Source:
    """A file that the user named, by its kind."""
    if suffix(file) in (".bvh", *TABLE_SUFFIXES):
        return Source(name=file.name, keypoints=file)
    if suffix(file) == ".npy":
        return with_kind(Source(name=file.name, features=file, kind_unknown=True))
    return Source(name=file.name, video=file)


def _order(source: Source) -> tuple[object, ...]:
    return (
        source.name, source.start or 0.0, source.end or 0.0,
        source.face or (), source.tier or "", source.speaker or "", source.channel or 0,
    )  # fmt: skip


def _list_folder(folder: Location, given: str, language: str | None) -> Iterator[Source]:
    with FileIndex(visible_files(folder)) as index:
        table = _possible_manifest(folder, index)
        table = table and f"{given.rstrip('/')}/{table}"
        sources = folder_sources(folder, index, language)
        if (first := next(sources, None)) is None:
            hint = f"; if {table} is a manifest, give that instead" if table else ""
            raise JegalError(f"{given} holds no videos, keypoints or features{hint}")
        # A manifest may list only some of the videos, so it is never used unasked.
        if table:
            log.warning(
                "Using every recording in %s. If %s is a manifest, give that.", given, table
            )
        yield first
        yield from sources


def _possible_manifest(folder: Location, index: FileIndex) -> str | None:
    """The name of a table at the top that is neither a transcript nor keypoints."""
    lone = index.files(".csv", without={*RECORDING_SUFFIXES, FOLDER})
    # It is only a hint, and a folder may hold a great many tables of keypoints.
    tables = list(islice((file for file in lone if file.parent == folder), _HINTED_TABLES))
    checked = zip(tables, concurrently(is_keypoint_table, tables), strict=True)
    return next((table.name for table, holds_keypoints in checked if not holds_keypoints), None)


def _list_table(listing: Location, given: str) -> Iterator[Source]:
    try:
        yield from _table_sources(listing)
    except JegalError as error:
        raise JegalError(f"{given}: {error}") from error


def _table_sources(listing: Location) -> Iterator[Source]:
    text = decode(listing.read_bytes())
    table = read_long_table(text, _is_header)
    if table is None and (rows := avspeech_rows(text)):
        return read_avspeech(rows, listing)
    if table is None and text.strip():
        raise JegalError(
            "it has no header with a column called video, keypoints or features, "
            "nor one with keypoints such as left_wrist_x and left_wrist_y"
        )
    if table is None or not table.rows:
        raise JegalError("it lists no recordings")
    is_manifest = table.titles.keys() & MAIN_COLUMNS
    return (read_manifest if is_manifest else read_pats)(table, listing)


def _is_header(keys: list[str]) -> bool:
    return any(column in keys for column in MAIN_COLUMNS) or PATS_COLUMNS.issubset(keys)
