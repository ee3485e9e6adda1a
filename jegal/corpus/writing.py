"""Adding to a corpus. A file of tracks appears whole or not at all, and so do its sources."""

import json
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from jegal.corpus import format, staging
from jegal.corpus.catalogue import describe
from jegal.corpus.reading import layout_of, read_description
from jegal.errors import JegalError
from jegal.keypoints import layouts
from jegal.keypoints.layouts import Layout
from jegal.settings import PreprocessSettings, differences
from jegal.storage import Location, delete_files

_FILE_BYTES = 2**28  # the next source then starts a new file


class Dropped(NamedTuple):
    """A stretch of a source that is not in the corpus, in the source's seconds."""

    start: float
    end: float
    reason: str


Contents = Iterable[dict[str, Any] | Dropped]  # a source's rows of tracks, and what was left out


def check_target(root: Location) -> None:
    if root.is_folder() and (root / format.DESCRIPTION).exists():
        read_description(root)  # another program's file may have this name
    elif root.exists() and (not root.is_folder() or _visible_files(root)):
        cause = f"it has no {format.DESCRIPTION}" if root.is_folder() else "it is a file"
        raise JegalError(f"{root} is not a corpus, as {cause}: choose a new or empty folder")


def open_for_writing(root: Location, settings: PreprocessSettings) -> None:
    """Create a corpus, or check that an existing one was made with these settings."""
    check_target(root)
    wanted = {"preprocess": settings.model_dump()}
    if (root / format.DESCRIPTION).exists():
        if not (changed := differences(read_description(root)["settings"], wanted)):
            return
        # Other settings are allowed if nothing depends on the old ones, as after a misspelt model.
        probes = staging.notes_folder(root, staging.PROBES)
        is_empty = all(file.parent in (root, probes) for file in _visible_files(root))
        if not is_empty and not _changes_only_unused_models(root, settings):
            raise JegalError(f"{root} was made with other settings ({changed}): choose a new --out")
        probes.delete()
    description = {
        "format_version": format.FORMAT_VERSION,
        "settings": wanted,
        "layout": layouts.MEDIAPIPE,
    }
    (root / format.DESCRIPTION).write_bytes(json.dumps(description, indent=2).encode())


def _changes_only_unused_models(root: Location, settings: PreprocessSettings) -> bool:
    """Whether only the speech models differ, and the first run ended before it had used them."""
    description = read_description(root)
    old = PreprocessSettings(**description["settings"]["preprocess"])
    renamed = old.model_copy(update={"asr": old.asr and settings.asr, "aligner": settings.aligner})
    return (
        description["format_version"] == format.FORMAT_VERSION
        and renamed == settings
        and not (root / format.SOURCES).exists()
        and not staging.notes_folder(root, staging.WORDS).files()
    )


def stored_layout(root: Location) -> Layout:
    """The layout of a corpus's keypoints, which tracks that are added to it must have too."""
    if layout := read_description(root).get("layout"):
        return tuple(layout)
    # An older corpus names none. It may be unfinished, so its tracks are read and not its index.
    for file in format.parquet_files(root / format.TRACKS):
        table = format.read_table(file, format.TRACK_SCHEMA, ["motion_shape"])
        if shapes := table["motion_shape"].to_pylist():
            return layout_of(root, shapes[0]) or layouts.MEDIAPIPE
    return layouts.MEDIAPIPE


def remove_partial_files(root: Location) -> None:
    """Those that a killed run left."""
    files = [*(root / format.TRACKS).files(), *(root / format.CATALOGUE).files()]
    delete_files([file for file in files if file.name.endswith(".partial")])


def _visible_files(root: Location) -> list[Location]:
    return [file for file in root.files() if not file.name.startswith(".")]


class TrackWriter:
    """Stores many sources in each file. Leaving the block without an error commits the last."""

    def __init__(self, root: Location, format_version: int = format.FORMAT_VERSION) -> None:
        self._root, self._format_version = root, format_version
        self._file: _OpenFile | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        if error is None:
            self.commit()
        elif self._file:
            self._file.writing.__exit__(kind, error, at)

    def add(self, key: str, path: str | None, contents: Contents) -> None:
        """If `contents` raises, the source is not stored, and others can still be added."""
        if self._format_version == 1:
            write_tracks(format.tracks_file(self._root, key), contents)
            return
        file = self._file = self._file or _OpenFile(self._root)
        file.sources[key] = path, _write_rows(file.writer, contents, file.crops_bytes)
        if file.path.stat().st_size > _FILE_BYTES:
            self.commit()

    def commit(self) -> None:
        if self._file:
            file, self._file = self._file, None
            file.commit()


class _OpenFile:
    def __init__(self, root: Location) -> None:
        # A name is never used twice, so a file never changes under a reader or its cache.
        self._root, self._name = root, uuid.uuid4().hex
        self.writing = ExitStack()
        self.path: Path = self.writing.enter_context(format.tracks_file(root, self._name).writing())
        self.writer = self.writing.enter_context(format.row_writer(self.path, format.TRACK_SCHEMA))
        self.sources: dict[str, tuple[str | None, list[Dropped]]] = {}
        self.crops_bytes: list[int | None] = []

    def commit(self) -> None:
        with self.writing:
            stated = {"sources": self.sources, "crops_bytes": self.crops_bytes}
            self.writer.add_key_value_metadata({k: json.dumps(v) for k, v in stated.items()})
            self.writer.close()
            described = describe(self.path, self._name)
        format.write_table(format.catalogue_file(self._root, self._name), described)


def write_tracks(file: Location, contents: Contents) -> None:
    """A file of its own, for a staged part of a source, or for a source of format 1."""
    with file.writing() as path, format.row_writer(path, format.TRACK_SCHEMA) as writer:
        writer.add_key_value_metadata({"dropped": json.dumps(_write_rows(writer, contents, []))})


def read_contents(file: Location) -> Contents:
    """What `write_tracks` was given."""
    with format.reading(file), file.local_copy() as path, format.open_parquet(path) as parquet:
        yield from map(Dropped._make, json.loads(parquet.metadata.metadata[b"dropped"]))
        yield from read_rows(file, parquet, range(parquet.num_row_groups))


def read_rows(file: Location, parquet: pq.ParquetFile, row_groups: Iterable[int]) -> Contents:
    """Stored tracks of the opened `file`, as they can be written again."""
    with format.reading(file):
        for row_group in row_groups:
            table = parquet.read_row_group(row_group, use_threads=False)
            format.check_columns(table, format.TRACK_SCHEMA, format.TRACK_SCHEMA.names)
            motion = table["motion"][0].values.to_numpy()
            yield table.drop_columns("motion").to_pylist()[0] | {"motion": motion}


def _write_rows(
    writer: pq.ParquetWriter, contents: Contents, crops_bytes: list[int | None]
) -> list[Dropped]:
    """Writes a row group for each track, and adds the size of its crops to `crops_bytes`."""
    dropped, row = [], 0
    for item in contents:
        if isinstance(item, Dropped):
            dropped.append(item)
        else:
            writer.write_table(pa.Table.from_pylist([item | {"row": row}], format.TRACK_SCHEMA))
            crops_bytes.append(item["crops"] and len(item["crops"]))
            row += 1
    return dropped
