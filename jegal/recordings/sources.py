"""From what the user names (a video, a folder, a manifest or a dataset's list) to sources."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.keypoints.openpose import frame_files
from jegal.keypoints.table import TABLE_SUFFIXES, is_keypoint_table
from jegal.recordings.datasets import PATS_COLUMNS, avspeech_rows, read_avspeech, read_pats
from jegal.recordings.folders import list_folder, relative_name, source_of, visible_files
from jegal.recordings.manifest import MAIN_COLUMNS, read_manifest
from jegal.recordings.sidecars import Sidecars, suffix
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.tables import read_table

log = logging.getLogger(__name__)

_NOT_SOURCES = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "is a workbook: save it as CSV"),
    **dict.fromkeys([".zip", ".tar", ".gz", ".tgz"], "is an archive: unpack it"),
    ".npz": "holds several arrays: save each as a .npy file, and list those in a manifest",
    ".h5": (
        "is an HDF5 file, which is not read (PATS's keep their words in a pickle): give PATS's "
        "interval table with the videos beside it, or save the poses as .npy"
    ),
}


def list_sources(source: str, language: str | None = None) -> list[Source]:
    """Everything that `source` stands for, in an order that depends on the content alone.

    A listed file that is missing still gives a source, so that it is rejected with a reason.
    `language` is that of a file or a folder, and chooses among subtitles; a table gives its own.
    """
    if not source.strip():
        raise JegalError("the source is empty: name a video, a folder or a manifest")
    location = Location.of(source)
    try:
        if not location.exists():
            raise JegalError(f"{source} does not exist")
        if location.is_folder():
            sources = _list_folder(location, source, language)
        elif suffix(location) in TABLE_SUFFIXES and not is_keypoint_table(location):
            sources = _list_table(location, source)
        elif suffix(location) in _NOT_SOURCES:
            raise JegalError(f"{source} {_NOT_SOURCES[suffix(location)]}")
        else:
            sources = [one_source(location.address, language=language)]
    except OSError as error:
        raise JegalError(f"cannot read {source}: {' '.join(str(error).split())}") from error
    return sorted(sources, key=_order)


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
        source = source_of(file.as_file(), file.name)
    source = replace(
        source,
        audio=Location.of(audio).as_file() if audio else None,
        transcript=Location.of(transcript).as_file() if transcript else None,
        language=language,
    )
    return Sidecars().attach(source) if file else source


def _order(source: Source) -> tuple[object, ...]:
    return (
        source.name, source.start or 0.0, source.end or 0.0,
        source.face or (), source.tier or "", source.speaker or "", source.channel or 0,
    )  # fmt: skip


def _list_folder(folder: Location, given: str, language: str | None) -> list[Source]:
    files = visible_files(folder)
    sources = list_folder(folder, files, language)
    transcripts = {source.transcript for source in sources}
    tables = [
        f"{given.rstrip('/')}/{relative_name(file, folder)}"
        for file in files
        if suffix(file) == ".csv"
        and file.parent == folder
        and file not in transcripts
        and not is_keypoint_table(file)
    ]
    if not sources:
        hint = f"; if {tables[0]} is a manifest, give that instead" if tables else ""
        raise JegalError(f"{given} holds no videos, keypoints or features{hint}")
    # A manifest may list only some of the videos, so it is never used unasked.
    if tables:
        log.warning(
            "Using every recording in %s. If %s is a manifest, give that.", given, tables[0]
        )
    return sources


def _list_table(listing: Location, given: str) -> list[Source]:
    try:
        text = decode(listing.read_bytes())
        table = read_table(text, _is_header)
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
    except JegalError as error:
        raise JegalError(f"{given}: {error}") from error


def _is_header(keys: list[str]) -> bool:
    return any(column in keys for column in MAIN_COLUMNS) or PATS_COLUMNS.issubset(keys)
