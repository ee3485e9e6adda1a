"""A manifest: a table with one recording, or one stretch of a recording, on each row."""

import logging
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import TypeVar

from jegal.errors import JegalError
from jegal.keypoints import options
from jegal.recordings.sidecars import Sidecars
from jegal.recordings.source import SPLITS, Source
from jegal.storage import Location
from jegal.tables import Row, Table
from jegal.transcripts.languages import language_code
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES

log = logging.getLogger(__name__)

MAIN_COLUMNS = ("video", "keypoints", "features")
_FILE_COLUMNS = (*MAIN_COLUMNS, "audio", "transcript")
_COLUMNS = {
    *_FILE_COLUMNS, "text", "speaker", "recording", "language", "split", "tier",
    "start", "end", "face_x", "face_y", "fps", "layout", "frame_size", "coordinates", "up",
    "channel",
}  # fmt: skip
_OTHER_NAMES = {
    "lang": "language",
    "frame_rate": "fps",
    "framerate": "fps",
    **{
        f"{column}_{unit}": column
        for column in ("start", "end")
        for unit in ("time", "s", "sec", "seconds", "time_s")
    },
}
# "None", "Nan" and "na" are names and words too, so only the marks of R, Excel and SQL are empty.
_EMPTY = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "\\N")
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|ERROR!|DIV/0!)")

T = TypeVar("T")


def read_manifest(table: Table, manifest: Location) -> list[Source]:
    table = _with_standard_names(table)
    sidecars = Sidecars(ignore=manifest)
    labels = {key: title for key, title in table.titles.items() if key not in _COLUMNS}
    _warn_of_misspellings(labels, table)
    speakers: dict[str, str] = {}
    seen: dict[tuple[object, ...], tuple[Source, int]] = {}
    for row in table.rows:
        source = sidecars.attach(_source(row, manifest.parent, labels))
        _check_speaker(row, source.speaker, speakers)
        # Two people in one stretch are two sources; anything else that differs is a conflict.
        identity = (
            source.video, source.keypoints, source.features,
            source.start, source.end, source.face, source.tier, source.speaker, source.channel,
        )  # fmt: skip
        earlier, line = seen.setdefault(identity, (source, row.line))
        if earlier != source:
            raise row.error(
                f"{source.name} is also on row {line}, with other values: "
                "keep one, or give each its own start and end"
            )
    return [source for source, _ in seen.values()]


def read_split(row: Row, column: str) -> str | None:
    split = row.get(column)
    if split is not None and split.lower() not in SPLITS:
        raise row.error(f"{column} is {split!r}, but must be train, validation or test")
    return split and SPLITS[split.lower()]


def read_stretch(row: Row) -> tuple[float | None, float | None]:
    start, end = row.seconds("start"), row.seconds("end")
    if start is not None and start < 0:
        raise row.error(f"start is negative ({row.cells['start']})")
    if end is not None and end <= (start or 0):
        raise row.error(f"end ({row.cells['end']}) is not after start ({start or 0:g})")
    return start, end


def read_face(row: Row) -> tuple[float, float] | None:
    x, y = row.number("face_x"), row.number("face_y")
    if x is None and y is None:
        return None
    if x is None or y is None or not (0 <= x <= 1 and 0 <= y <= 1):
        raise row.error("face_x and face_y must both be fractions of the frame, from 0 to 1")
    return x, y


def _with_standard_names(table: Table) -> Table:
    names = {old: new for old, new in _OTHER_NAMES.items() if new not in table.titles}
    if not names.keys() & table.titles.keys():
        return table

    def renamed(cells: dict[str, str]) -> dict[str, str]:
        return {names.get(key, key): cell for key, cell in cells.items()}

    rows = [replace(row, cells=renamed(row.cells)) for row in table.rows]
    return replace(table, titles=renamed(table.titles), rows=rows)


def _warn_of_misspellings(labels: dict[str, str], table: Table) -> None:
    absent = sorted(_COLUMNS - table.titles.keys())
    for key, title in labels.items():
        for meant in get_close_matches(key, absent, n=1, cutoff=0.74):
            log.warning("The column %r is only kept as a label. Is it meant as %r?", title, meant)


def _check_speaker(row: Row, speaker: str | None, spellings: dict[str, str]) -> None:
    """One person under two spellings could land in both the training and the test split."""
    if speaker is None:
        return
    plain = unicodedata.normalize("NFKC", speaker).casefold().rstrip(".")
    if spellings.setdefault(plain, speaker) != speaker:
        raise row.error(
            f"the speaker {speaker!r} is {spellings[plain]!r} on an earlier row: "
            "spell one person one way, and two people more differently"
        )


def _source(row: Row, folder: Location, labels: dict[str, str]) -> Source:
    for column in row.cells.keys() & _COLUMNS:
        if _SPREADSHEET_ERROR.fullmatch(row.cells[column]):
            raise row.error(
                f"{column} is {row.cells[column]}, as a spreadsheet took it for a formula: "
                "format the column as text"
            )
    paths = {column: path for column in _FILE_COLUMNS if (path := _path(row, column))}
    main = [column for column in MAIN_COLUMNS if column in paths]
    if len(main) != 1:
        problem = f"both {' and '.join(main[:2])}" if main else "no file"
        raise row.error(f"it gives {problem}; it needs one of video, keypoints and features")
    if not paths.get("transcript", ".txt").lower().endswith(TRANSCRIPT_SUFFIXES):
        raise row.error(
            f"transcript must name a file ({', '.join(TRANSCRIPT_SUFFIXES)}); "
            "the words themselves go in a column called text"
        )
    files = {column: folder / path for column, path in paths.items()}
    start, end = read_stretch(row)
    language = row.get("language")
    return Source(
        name=paths[main[0]],
        video=files.get("video"),
        audio=files.get("audio"),
        transcript=files.get("transcript"),
        keypoints=files.get("keypoints"),
        features=files.get("features"),
        text=_text(row),
        speaker=_name(row, "speaker"),
        recording=_name(row, "recording"),
        language=language and language_code(language),
        split=read_split(row, "split"),
        tier=_name(row, "tier"),
        start=start,
        end=end,
        face=read_face(row),
        channel=_option(row, "channel", options.parse_channel),
        fps=_option(row, "fps", options.parse_fps),
        layout=_option(row, "layout", lambda cell: options.parse_layout(cell, folder)),
        frame_size=_option(row, "frame_size", options.parse_frame_size),
        coordinates=_option(row, "coordinates", options.parse_coordinates),
        up=_option(row, "up", options.parse_up),
        labels={title: row.cells[key] for key, title in labels.items() if row.cells.get(key)},
    )


def _path(row: Row, column: str) -> str | None:
    path = row.get(column)
    if path is None:
        return None
    if re.match(r"(?!s3:)\w+://", path):
        raise row.error(f"{column} is {path}: download it, as only files and s3:// are read")
    if path.startswith("~/"):
        return Location.of(path).address
    return path.replace("\\", "/")


def _text(row: Row) -> str | None:
    text = " ".join(unicodedata.normalize("NFC", row.cells.get("text", "")).split())
    return None if text in _EMPTY else text


def _name(row: Row, column: str) -> str | None:
    name = row.cells.get(column, "")
    return None if name in (*_EMPTY, "n/a", "-") else unicodedata.normalize("NFC", name)


def _option(row: Row, column: str, parse: Callable[[str], T]) -> T | None:
    cell = row.get(column)
    try:
        return None if cell is None else parse(cell.replace("\\", "/"))
    except JegalError as error:
        raise row.error(f"{error}; if the column means something else, rename it") from error
