"""A manifest: a table with one recording, or one stretch of a recording, on each row."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any, TypeVar

from jegal.errors import JegalError
from jegal.recordings.file_index import FileIndex
from jegal.recordings.options import PARSERS, parse_listed_layout
from jegal.recordings.sidecars import families_of, look_up_sidecars
from jegal.recordings.source import SPLITS, Source, main_file
from jegal.storage import Location
from jegal.storage.scanning import scan_stems
from jegal.tables import LongTable, PackedRows, Row
from jegal.transcripts.languages import language_code
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES

log = logging.getLogger(__name__)

MAIN_COLUMNS = ("video", "keypoints", "features")
_FILE_COLUMNS = (*MAIN_COLUMNS, "audio", "transcript")
_COLUMNS = {
    *_FILE_COLUMNS, "text", "speaker", "recording", "language", "split", "tier",
    "start", "end", "face_x", "face_y", *PARSERS,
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
_NO_NAME = {*_EMPTY, "n/a", "-"}
_LINES = 2**32  # more than any manifest has
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|ERROR!|DIV/0!)")

T = TypeVar("T")


def read_manifest(table: LongTable, manifest: Location) -> Iterator[Source]:
    """In the order of its rows, whose files are first found by as few listings as will do."""
    table, folder = _with_standard_names(table), manifest.parent
    labels = {key: title for key, title in table.titles.items() if key not in _COLUMNS}
    _warn_of_misspellings(labels, table)
    options = _option_parsers(table, folder)
    speakers: dict[str, str] = {}
    seen: dict[int, int] = {}  # hashes, as a source takes a kilobyte
    files = scan_stems(_families(table.rows, folder))
    with FileIndex(file for file in files if file != manifest) as index:
        for row in table.rows:
            source = _source(row, folder, index, labels, options)
            _check_speaker(row, source.speaker, speakers)
            if _is_new(row, source, seen):
                yield source


def _families(rows: PackedRows, folder: Location) -> set[str]:
    places = [place for place, key in enumerate(rows.keys) if key in _FILE_COLUMNS]
    families: set[str] = set()
    for _, cells in rows.cells():
        for place in places:
            if place < len(cells) and (cell := cells[place]) and not _is_link(cell):
                families |= families_of(_address(folder, _as_path(cell)))
    return families


def _is_new(row: Row, source: Source, seen: dict[int, int]) -> bool:
    """Two people in one stretch are two sources; anything else that differs is a conflict."""
    identity = (
        main_file(source).address, not source.video, not source.keypoints,
        source.start, source.end, source.face, source.tier, source.speaker, source.channel,
    )  # fmt: skip
    values = hash((source, *source.labels.items()))
    earlier, line = divmod(seen.setdefault(hash(identity), values * _LINES + row.line), _LINES)
    if earlier != values:
        raise row.error(
            f"{source.name} is also on row {line}, with other values: "
            "keep one, or give each its own start and end"
        )
    return line == row.line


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


def _with_standard_names(table: LongTable) -> LongTable:
    names = {old: new for old, new in _OTHER_NAMES.items() if new not in table.titles}
    rows = copy(table.rows)
    rows.keys = [names.get(key, key) for key in rows.keys]
    titles = {names.get(key, key): title for key, title in table.titles.items()}
    return replace(table, titles=titles, rows=rows)


def _warn_of_misspellings(labels: dict[str, str], table: LongTable) -> None:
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


def _source(
    row: Row,
    folder: Location,
    index: FileIndex,
    labels: dict[str, str],
    options: dict[str, Callable[[str], Any]],
) -> Source:
    for column, cell in row.cells.items():
        if cell[:1] == "#" and column in _COLUMNS and _SPREADSHEET_ERROR.fullmatch(cell):
            raise row.error(
                f"{column} is {cell}, as a spreadsheet took it for a formula: "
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
    files: dict[str, Any] = {
        column: index.located(_address(folder, path)) for column, path in paths.items()
    }
    start, end = read_stretch(row)
    language = row.get("language")
    language = language and language_code(language)
    candidates: tuple[Location, ...] = ()
    if "transcript" not in files or "audio" not in files:
        beside, audio = look_up_sidecars(index, files[main[0]], "keypoints" in files, language)
        if beside and "transcript" not in files:
            files["transcript"], candidates = beside[0], beside
        if audio:
            files.setdefault("audio", audio)
    reading: dict[str, Any] = {key: _option(row, key, parse) for key, parse in options.items()}
    return Source(
        name=paths[main[0]],
        **files,
        candidates=candidates,
        text=_text(row),
        speaker=_name(row, "speaker"),
        recording=_name(row, "recording"),
        language=language,
        split=read_split(row, "split"),
        tier=_name(row, "tier"),
        start=start,
        end=end,
        face=read_face(row),
        **reading,
        labels={title: row.cells[key] for key, title in labels.items() if row.cells.get(key)},
    )


def _path(row: Row, column: str) -> str | None:
    path = row.get(column)
    if path and _is_link(path):
        raise row.error(f"{column} is {path}: download it, as only files and s3:// are read")
    return path and _as_path(path)


def _is_link(cell: str) -> bool:
    return "://" in cell and re.match(r"(?!s3:)\w+://", cell) is not None


def _as_path(cell: str) -> str:
    return Location.of(cell).address if cell.startswith("~/") else cell.replace("\\", "/")


def _address(folder: Location, path: str) -> str:
    """That of `folder / path`, which most paths give more quickly by being joined."""
    is_plain = not ("./" in path or "//" in path or path[0] == "/" or path[-1] in "./")
    return f"{folder.address.rstrip('/')}/{path}" if is_plain else (folder / path).address


def _text(row: Row) -> str | None:
    text = " ".join(unicodedata.normalize("NFC", row.cells.get("text", "")).split())
    return None if text in _EMPTY else text


def _name(row: Row, column: str) -> str | None:
    name = row.cells.get(column, "")
    return None if name in _NO_NAME else unicodedata.normalize("NFC", name)


def _option_parsers(table: LongTable, folder: Location) -> dict[str, Callable[[str], Any]]:
    """For the columns that it has. Rows repeat their values, so each is parsed once."""
    parsers = PARSERS | {"layout": partial(parse_listed_layout, folder=folder)}
    return {key: lru_cache(1024)(parse) for key, parse in parsers.items() if key in table.titles}


def _option(row: Row, column: str, parse: Callable[[str], T]) -> T | None:
    cell = row.get(column)
    try:
        return None if cell is None else parse(cell.replace("\\", "/"))
    except JegalError as error:
        raise row.error(f"{error}; if the column means something else, rename it") from error
