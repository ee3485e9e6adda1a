"""Adding to a corpus. A source is one file, which appears whole or not at all."""

import json
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from jegal.corpus import format
from jegal.corpus.identity import Entry, content_of
from jegal.corpus.reading import layout_of, read_description
from jegal.corpus.splits import Member, assign_splits
from jegal.errors import JegalError
from jegal.keypoints import layouts
from jegal.keypoints.layouts import Layout
from jegal.settings import PreprocessSettings, differences
from jegal.storage import Location

log = logging.getLogger(__name__)


class Dropped(NamedTuple):
    """A stretch of a source that is not in the corpus, in the source's seconds."""

    start: float
    end: float
    reason: str


def check_target(root: Location) -> None:
    if root.is_folder() and (root / format.DESCRIPTION).exists():
        read_description(root)  # another program's file may have this name
    elif root.exists() and (not root.is_folder() or _visible_files(root)):
        raise JegalError(f"{root} exists and is not a corpus: choose a new or empty folder")


def open_for_writing(root: Location, settings: PreprocessSettings) -> None:
    """Create a corpus, or check that an existing one was made with these settings."""
    check_target(root)
    wanted = {"preprocess": settings.model_dump()}
    if (root / format.DESCRIPTION).exists():
        if not (changed := differences(read_description(root)["settings"], wanted)):
            return
        # Other settings are allowed if the earlier run stored nothing, as with a misspelt model.
        if any(file.parent != root for file in _visible_files(root)):
            raise JegalError(f"{root} was made with other settings ({changed}): choose a new --out")
    description = {
        "format_version": format.FORMAT_VERSION,
        "settings": wanted,
        "layout": layouts.MEDIAPIPE,
    }
    (root / format.DESCRIPTION).write_bytes(json.dumps(description, indent=2).encode())


def stored_layout(root: Location) -> Layout:
    """The layout of a corpus's keypoints, which tracks that are added to it must have too."""
    if layout := read_description(root).get("layout"):
        return tuple(layout)
    # An older corpus names none. It may be unfinished, so its tracks are read and not its index.
    for file in (root / "tracks").files():
        if file.name.endswith(".parquet"):
            with format.opened(file) as stream:
                shapes = pq.ParquetFile(stream).read(["motion_shape"])["motion_shape"].to_pylist()
            if shapes:
                return layout_of(root, shapes[0]) or layouts.MEDIAPIPE
    return layouts.MEDIAPIPE


def _visible_files(root: Location) -> list[Location]:
    return [file for file in root.files() if not file.name.startswith(".")]


def write_tracks(file: Location, contents: Iterable[dict[str, Any] | Dropped]) -> None:
    """Write track rows one at a time, and note what was dropped in the file's metadata."""
    dropped, row = [], 0
    with file.writing() as path, format.row_writer(path, format.TRACK_SCHEMA) as writer:
        for item in contents:
            if isinstance(item, Dropped):
                dropped.append(item)
            else:
                columns = {name: [value] for name, value in (item | {"row": row}).items()}
                writer.write_table(pa.table(columns, schema=format.TRACK_SCHEMA))
                row += 1
        writer.add_key_value_metadata({"dropped": json.dumps(dropped)})


def read_contents(file: Location) -> Iterable[dict[str, Any] | Dropped]:
    """What `write_tracks` was given."""
    with format.opened(file) as stream:
        parquet = pq.ParquetFile(stream)
        yield from _dropped(parquet)
        for row in range(parquet.num_row_groups):
            table = parquet.read_row_group(row)
            motion = table["motion"][0].values.to_numpy()
            yield table.drop_columns("motion").to_pylist()[0] | {"motion": motion}


def stored_sources(root: Location, listed: set[str]) -> set[str]:
    """Which of the `listed` keys are already done."""
    for file in (root / "unlisted").files():
        if file.name.removesuffix(".parquet") in listed:
            file.move_to(root / f"tracks/{file.name}")
    return listed & {file.name.removesuffix(".parquet") for file in (root / "tracks").files()}


def catalogued(root: Location) -> list[Entry]:
    """The sources that the corpus listed at the end of its last run."""
    if not (root / format.SOURCES).exists():
        return []
    columns = format.read_table(root / format.SOURCES).select(Entry._fields[:-1]).to_pydict()
    return list(map(Entry, *columns.values()))


def write_catalogue(root: Location, origin: str, listed: Sequence[Entry]) -> list[dict[str, Any]]:
    """Index the corpus: all that `origin` lists now, and what came from other origins.

    Returns the rows of the sources table.
    """
    keys, places = {entry.source for entry in listed}, {entry.place for entry in listed}
    earlier = catalogued(root)
    stored = {file.name.removesuffix(".parquet") for file in (root / "tracks").files()}
    entries = [entry._replace(origin=entry.origin or origin) for entry in listed] + [
        old
        for old in earlier
        if old.origin != origin and old.source not in keys and old.place not in places
    ]
    recordings = _recordings(entries)
    with ThreadPoolExecutor(16) as pool:  # on S3, each is a round trip
        described = list(pool.map(partial(_describe, root, stored, recordings), entries))
    sources = sorted((row for row, _ in described), key=lambda row: (row["video"], row["source"]))
    index = pa.concat_tables([format.INDEX_SCHEMA.empty_table(), *(rows for _, rows in described)])
    format.write_table(root / format.INDEX, _with_splits(index, entries))
    format.write_table(root / format.SOURCES, pa.Table.from_pylist(sources, format.SOURCE_SCHEMA))
    # Move unlisted sources aside and keep them, since their disk may only be unmounted.
    for key in stored & {old.source for old in earlier} - {entry.source for entry in entries}:
        format.tracks_file(root, key).move_to(root / f"unlisted/{key}.parquet")
    _report_losses([old for old in earlier if old.source in stored], entries, origin)
    return sources


def _report_losses(earlier: list[Entry], entries: list[Entry], origin: str) -> None:
    now = {name: entry for entry in entries for name in (entry.place, entry.source)}
    gone, unlabelled = [], []
    for old in earlier:
        if not (new := now.get(old.source) or now.get(old.place)):
            gone.append(old.video)
        elif old.origin != new.origin and any(
            getattr(old, name) and not getattr(new, name) for name in ("speaker", "split", "labels")
        ):
            unlabelled.append(old)
    if gone:
        log.warning(
            "Moved to unlisted/ what %s no longer lists: %d of its sources, such as %s.",
            origin, len(gone), gone[0],
        )  # fmt: skip
    if unlabelled:
        log.warning(
            "%s gives %d of its sources fewer labels (speaker, split or others) than they had: "
            "preprocess %s again to get them back.",
            origin, len(unlabelled), unlabelled[0].origin,
        )  # fmt: skip


def _recordings(entries: list[Entry]) -> dict[str, str]:
    """Each source's recording. Without one, it shares that of its file's other stretches.

    Its name stands in for a missing one, and one file may be listed under several names.
    """
    files = {entry.source: entry.path for entry in entries}
    of_file: dict[str, str] = {}
    for entry in sorted(entries, key=lambda e: (e.recording == e.video, e.recording)):
        of_file.setdefault(files[entry.source], entry.recording)
    return {
        e.source: of_file[files[e.source]] if e.recording == e.video else e.recording
        for e in entries
    }


def _describe(
    root: Location, stored: set[str], recordings: dict[str, str], entry: Entry
) -> tuple[dict[str, Any], pa.Table]:
    rows, dropped, reason = format.INDEX_SCHEMA.empty_table(), [], entry.reason
    if entry.source in stored:
        with format.opened(format.tracks_file(root, entry.source)) as stream:
            parquet = pq.ParquetFile(stream)
            rows, dropped = parquet.read(list(format.SMALL_COLUMNS)), _dropped(parquet)
        labelled = entry._replace(recording=recordings[entry.source])
        for name, kind in format.LABELS.items():
            rows = rows.append_column(name, pa.array([getattr(labelled, name)] * len(rows), kind))
        rows = rows.cast(format.INDEX_SCHEMA)
        longest_first = sorted(dropped, key=lambda part: part.start - part.end)
        reason = None if len(rows) else longest_first[0].reason
    row = entry._asdict() | {"reason": reason, "dropped": dropped}
    return row, rows


def _dropped(parquet: pq.ParquetFile) -> list[Dropped]:
    return [Dropped(*part) for part in json.loads(parquet.metadata.metadata[b"dropped"])]


def _with_splits(index: pa.Table, entries: list[Entry]) -> pa.Table:
    index = index.sort_by([(name, "ascending") for name in ("video", "start", "source", "row")])
    paths = {entry.source: entry.path for entry in entries}
    columns = index.select(["speaker", "recording", "split", "source", "fingerprint"]).to_pydict()
    members = [
        Member(speaker, recording, split, (paths[key], content_of(fingerprint)))
        for speaker, recording, split, key, fingerprint in zip(*columns.values(), strict=True)
    ]
    splits, unit = assign_splits(members)
    place = index.schema.get_field_index("split")
    index = index.set_column(place, "split", pa.array(splits, pa.string()))
    return index.replace_schema_metadata({"split_by": unit}).combine_chunks()
