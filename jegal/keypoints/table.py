"""A table of keypoints: a row for each moment, and columns such as `left_wrist_x`."""

import logging
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jegal.encoding import decode
from jegal.errors import JegalError, as_storage_errors
from jegal.keypoints.activity import true_runs
from jegal.keypoints.joint_names import recognise, split_words
from jegal.keypoints.samples import (
    MAX_PEOPLE,
    Recogniser,
    Samples,
    Span,
    StatedTrack,
    StatedTurn,
    in_free_columns,
)
from jegal.storage import Location
from jegal.tables import DELIMITERS, LINES_ABOVE_HEADER, PackedRows, Row, column_key, split_rows

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
TRACK_COLUMN = "person_track"  # beside `person`, it says where each track starts and ends
ROLE_COLUMN, SPEAKER, MAIN = "role", "speaker", "main"
ROLES = ("other", MAIN, SPEAKER)
_TOP_BYTES = 2**17  # holds the header of MediaPipe Holistic's 2,172 columns, also in UTF-16
_VALUE = r"x|y|z|c|v|p|conf|confidence|score|vis|visibility|likelihood|prob|probability"
_UNIT = re.compile(r"[ _.]*[(\[].{0,12}[)\]]$|[ _.](?:px|mm|cm|m|pos|position)$", re.IGNORECASE)
_SECONDS = re.compile(r"(?:time|time_?stamp|t)(?:_?(?:in_)?(?:s|secs?|seconds))?|secs?|seconds")
_MILLISECONDS = re.compile(r"(?:(?:time|time_?stamp|t)_?(?:in_)?)?(?:ms|msec|millis|milliseconds)")
_FRAME = re.compile(r"frames?(?:_?(?:number|num|no|nr|index|idx|id))?")
_PERSON = re.compile(r"(?:person|track|subject|participant|speaker)(?:_?(?:id|index|number))?")
_EMPTY = ["", "NA", "N/A", "#N/A", "NULL", "null", "None"]
_TRACK = re.compile(TRACK_COLUMN)
_NUMBERED_PERSON = re.compile(r"(?:person )?([1-9]\d{0,5})")
_SUMMARIES = ["total", "total:", "sum", "mean", "average"]


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    titles: list[str]
    joints: dict[str, dict[str, int]]  # each joint's columns of x, y, z and c

    def column(self, name: re.Pattern[str]) -> int | None:
        keys = map(column_key, self.titles)
        return next((place for place, key in enumerate(keys) if name.fullmatch(key)), None)


def is_keypoint_table(file: Location) -> bool:
    """From the top of the file alone. False for one that cannot be read."""
    return _header_of(file) is not None


def is_tracked_table(file: Location) -> bool:
    """Whether `jegal track` wrote it."""
    header = _header_of(file)
    return header is not None and header.column(_TRACK) is not None


def _header_of(file: Location) -> _Header | None:
    if not file.name.lower().endswith(TABLE_SUFFIXES):
        return None
    try:
        with as_storage_errors("read", file), file.open() as opened:
            top = opened.read(_TOP_BYTES)
        if len(top) == _TOP_BYTES and b"\0" not in top:  # it may end inside a character
            top = top.rpartition(b"\n")[0]
        return _find_header(decode(top))
    except (OSError, ValueError):
        return None


def read_keypoint_table(file: Location, recognise: Recogniser) -> Samples:
    text = decode(file.read_bytes())
    header = _find_header(text[:_TOP_BYTES])
    if header is None:
        raise JegalError("it has no header with columns such as left_wrist_x and left_wrist_y")
    layout = recognise(list(header.joints))
    if halves := _half_joints(header.titles):
        log.warning("%s: %s is not read, as it lacks an x or a y column.", file.name, halves[0])
    joints = {name: at for name, at in zip(layout, header.joints.values(), strict=True) if name}
    seconds, milliseconds = header.column(_SECONDS), header.column(_MILLISECONDS)
    time = seconds if seconds is not None else milliseconds
    clock = time if time is not None else header.column(_FRAME)
    person = header.column(_PERSON)
    track = header.column(_TRACK) if person is not None else None
    role = header.column(re.compile(ROLE_COLUMN)) if track is not None else None
    used = {place for columns in joints.values() for place in columns.values()}
    if twice := [title for at in used if header.titles.count(title := header.titles[at]) > 1]:
        raise JegalError(f"row {header.line}: two columns are called {twice[0]!r}")
    _check_quotes(text, header)
    text = text.split("\n", header.line)[-1] if "\n" in text else ""
    top = text[: text.rfind("\n", 0, _TOP_BYTES) + 1] or text
    # An hour of tracking is over 150 MB, so the text waits on disk while it is parsed.
    with tempfile.TemporaryFile() as content:
        content.write(text.encode())
        del text
        content.seek(0)
        body = _Body(top, content, header, used | {clock, person, track, role}, clock, person)

    has_depth = all("z" in columns for columns in joints.values())
    has_confidence = any("c" in columns for columns in joints.values())
    coordinates = "xy" + "z" * has_depth + "c" * has_confidence
    points = np.empty((len(joints), len(coordinates), body.rows), np.float32)
    for point, columns in zip(points, joints.values(), strict=True):
        for values, coordinate in zip(point, coordinates, strict=True):
            values[:] = body.numbers(columns[coordinate]) if coordinate in columns else 1
        body.free(columns.values())

    names, people = body.labels(person)
    if clock is None and people.any():
        raise JegalError("it lists several people, so it needs a column called time or frame")
    runs = people if track is None else body.labels(track)[1]
    timestamps = (
        np.arange(body.rows, dtype=float) if clock is None else body.timestamps(clock, runs)
    )
    if seconds is None and milliseconds is not None:
        timestamps = timestamps / 1000
    tracks: tuple[StatedTrack, ...] = ()
    turns: tuple[StatedTurn, ...] = ()
    if track is not None:
        tracks, turns, people = _stated(timestamps, names, people, runs, body.roles(role))
    timestamps, values, has_identities = _by_timestamp(
        timestamps, people, points.transpose(2, 0, 1)
    )
    return Samples(
        values,
        joints=tuple(joints),
        coordinates=coordinates,
        times=None if time is None else timestamps,
        frame_numbers=timestamps if time is None else None,
        has_identities=has_identities,
        tracks=tracks,
        turns=turns,
    )


def _stated(
    timestamps: np.ndarray,
    names: list[str],
    people: np.ndarray,
    tracks: np.ndarray,
    roles: np.ndarray,
) -> tuple[tuple[StatedTrack, ...], tuple[StatedTurn, ...], np.ndarray]:
    """The tracks, turns and each row's column. A row without a person only marks its moment."""
    samples, rows_of = np.unique(timestamps, return_inverse=True)[1], defaultdict(list)
    for row, (person, run) in enumerate(zip(people.tolist(), tracks.tolist(), strict=True)):
        if names[person]:
            rows_of[names[person], run].append(row)
    numbered = {name: _NUMBERED_PERSON.fullmatch(name) for name, _ in rows_of}
    index = {name: int(match[1]) - 1 for name, match in numbered.items() if match}
    if len(set(index.values())) < len(numbered):  # the user has named them
        index = {name: place for place, name in enumerate(numbered)}
    spans = [
        Span(index[name], int(samples[rows].min()), int(samples[rows].max()) + 1)
        for (name, _), rows in rows_of.items()
    ]
    stated, columns = in_free_columns(spans), np.zeros(len(timestamps), int)
    turns: list[StatedTurn] = []
    for track, (person, first, stop), rows in zip(stated, spans, rows_of.values(), strict=True):
        columns[rows] = track.column
        for role in (SPEAKER, MAIN):
            held = np.isin(np.arange(first, stop), samples[rows][roles[rows] == role])
            runs = true_runs(held)
            turns += (StatedTurn(person, first + a, first + b, role == SPEAKER) for a, b in runs)
    if columns.max() >= MAX_PEOPLE:
        raise JegalError(f"it lists more than {MAX_PEOPLE} people at one time")
    return tuple(stated), tuple(turns), columns


def _check_quotes(text: str, header: _Header) -> None:
    """Arrow lets a quote that is never closed swallow the rows below it."""
    if '"' in text and any(line.count('"') % 2 for line in text.split("\n")):
        deque(split_rows(text, header.delimiter, skip_lines=header.line), maxlen=0)


def _find_header(top: str) -> _Header | None:
    for line, text in enumerate(top.split("\n", LINES_ABOVE_HEADER)[:-1] or [top], start=1):
        delimiter = max(DELIMITERS, key=text.count)
        if text.count(delimiter) < 3:
            continue
        for _, titles in split_rows(text, delimiter, strict=False):
            joints = {j: at for j, at in _joint_columns(titles).items() if {"x", "y"} <= at.keys()}
            # A manifest has face_x and face_y, and may have another such pair.
            if len(joints) > 3 or sum(map(bool, recognise(list(joints)))) > 1:
                return _Header(line, delimiter, titles, joints)
    return None


def _joint_columns(titles: list[str]) -> dict[str, dict[str, int]]:
    joints: dict[str, dict[str, int]] = defaultdict(dict)
    for place, title in enumerate(titles):
        title = _UNIT.sub("", title[:200])
        words = split_words(title)
        if len(words) > 1 and re.fullmatch(_VALUE, words[-1]):
            value, joint = words[-1], title[: title.lower().rfind(words[-1])]
        elif len(words) > 1 and re.fullmatch(_VALUE, words[0]):
            value, joint = words[0], title[title.lower().find(words[0]) + len(words[0]) :]
        elif title.lower().endswith(("x", "y", "z")):
            value, joint = title[-1].lower(), title[:-1]
        else:
            continue
        joint = _UNIT.sub("", joint.strip(" _.-:"))
        joints[joint].setdefault(value if value in "xyz" else "c", place)
    return joints


def _half_joints(titles: list[str]) -> list[str]:
    """The known joints that have an x or a y, but not both."""
    halves = [j for j, at in _joint_columns(titles).items() if ("x" in at) != ("y" in at)]
    return [joint for joint, known in zip(halves, recognise(halves), strict=True) if known]


class _Body:
    """The rows below the header. Arrow reads plain numbers, and `Row` reads any others."""

    def __init__(
        self,
        top: str,
        content: IO[bytes],
        header: _Header,
        used: set[int | None],
        clock: int | None,
        person: int | None,
    ):
        self._header = header
        first_rows = list(islice(split_rows(top, header.delimiter, strict=False), 50))
        if not first_rows:
            raise JegalError("it has no rows below its header")
        self._decimal_mark = PackedRows([], first_rows, header.delimiter).decimal_mark
        names = [str(place) for place in range(len(header.titles))]
        if len(cells := first_rows[0][1]) == len(names) + 1:
            # R's write.table gives row names no title; other programs end each row with a comma.
            names.insert(0 if cells[-1] else len(names), "untitled")
        wanted = [str(place) for place in used if place is not None] or names[:1]
        table = self._parse(content, names, wanted)

        keep = np.zeros(table.num_rows, bool)
        for column in table.columns:
            if clock is not None and not keep.all():
                keep |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if clock is None:  # an empty row is then a frame in which nobody was found
            keep[:] = True
        elif table.num_rows and not re.search(r"\d", "".join(first_rows[0][1])):
            keep[: first_rows[0][0]] = False  # a row of units
        key = clock if clock is not None else int(wanted[0])
        # Files that were joined repeat their header.
        others = pa.array([*_SUMMARIES, header.titles[key].lower()])
        for place in {key, person} - {None}:
            keep &= ~pc.is_in(pc.utf8_lower(table[str(place)]), others).to_numpy()
        self._table = table if keep.all() else table.filter(keep)
        self._lines = header.line + 1 + np.flatnonzero(keep)
        self.rows = len(self._lines)
        if not self.rows:
            raise JegalError("it has no rows below its header")

    def _parse(self, content: IO[bytes], names: list[str], wanted: list[str]) -> pa.Table:
        uneven = []

        def on_invalid_row(row: csv.InvalidRow) -> str:
            is_note = row.actual_columns < 3 and not re.match(r'\s*"?[-+]?\.?\d', row.text)
            if is_note or not row.text.strip(f' "{DELIMITERS}'):
                return "skip"
            uneven.append(
                f"row {self._header.line + row.number} has {row.actual_columns} cells "
                f"and the header has {len(self._header.titles)}"
            )
            return "error"

        try:
            return csv.read_csv(
                content,
                csv.ReadOptions(column_names=names, use_threads=False, block_size=2**21),
                csv.ParseOptions(
                    delimiter=self._header.delimiter,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_invalid_row,
                ),
                csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )
        except pa.ArrowInvalid as error:
            raise JegalError(uneven[0] if uneven else "its rows are damaged") from error

    def numbers(self, place: int, are_times: bool = False) -> np.ndarray:
        """NaN for an empty cell."""
        cells = self._table[str(place)]
        if self._decimal_mark == ",":  # a point may then group thousands, so Arrow must refuse it
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return pc.cast(cells, pa.float64()).to_numpy()
        with suppress(pa.ArrowInvalid):
            cells = pc.utf8_trim_whitespace(cells)
            return pc.cast(
                pc.if_else(pc.is_in(cells, pa.array(_EMPTY)), "nan", cells), "float64"
            ).to_numpy()
        title = self._header.titles[place]
        rows = (
            Row(int(line), {title: cell.strip()}, self._decimal_mark)
            for line, cell in zip(self._lines, self._table[str(place)].to_pylist(), strict=True)
        )
        read = Row.seconds if are_times else Row.number
        return np.array([read(row, title) for row in rows], float)

    def free(self, places: Iterable[int]) -> None:
        self._table = self._table.drop_columns([str(place) for place in places])
        pa.default_memory_pool().release_unused()

    def labels(self, place: int | None) -> tuple[list[str], np.ndarray]:
        """A column's distinct values in order of appearance, and each row's place among them.

        They are in lower case, with plain spaces. A missing one is empty.
        """
        if place is None:
            return [""], np.zeros(self.rows, int)
        cells = self._table[str(place)].combine_chunks().dictionary_encode()
        typed = (" ".join(normalize("NFKC", cell).split()) for cell in cells.dictionary.to_pylist())
        places: dict[str, int] = {}
        found = [places.setdefault("" if t in _EMPTY else t.lower(), len(places)) for t in typed]
        return list(places), np.array(found)[cells.indices.to_numpy()]

    def roles(self, place: int | None) -> np.ndarray:
        roles, rows = self.labels(place)
        for number, role in enumerate(roles):
            if role and role not in ROLES:
                raise JegalError(
                    f"row {self._lines[rows == number][0]}: role is {role[:40]!r}, "
                    "but must be speaker, main or other"
                )
        return np.array(roles)[rows]

    def timestamps(self, place: int, people: np.ndarray) -> np.ndarray:
        timestamps, title = self.numbers(place, are_times=True), self._header.titles[place]
        if (untimed := ~np.isfinite(timestamps)).any():
            raise JegalError(
                f"row {self._lines[untimed][0]}: {title} is not given, or is no finite number"
            )
        # Rows may be sorted in any way, but a clock that restarts means several recordings.
        restarts = np.flatnonzero((np.diff(timestamps) < -1) & (np.diff(people) == 0))
        if 0 < len(restarts) < self.rows / 20:
            raise JegalError(
                f"row {self._lines[restarts[0] + 1]}: {title} starts again; save each recording "
                "as its own table, or tell people apart in a column called person"
            )
        return timestamps


def _by_timestamp(
    timestamps: np.ndarray, people: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Rows [N, K, C] as sorted timestamps, [timestamps, people, K, C], and `has_identities`."""
    distinct, rows = np.unique(timestamps, return_inverse=True)
    pairs, kept = np.unique(np.stack([rows, people], axis=1), axis=0, return_index=True)
    if len(kept) < 0.8 * len(timestamps):  # a sensor repeats a time only now and then
        raise JegalError(
            "many of its rows have the same time: write the times with more decimals, "
            "or tell people apart in a column called person"
        )
    rows, columns = pairs.T
    has_identities = columns.max() < MAX_PEOPLE
    if not has_identities:  # a tracker that numbers a person anew at each loss
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    if columns.max() >= MAX_PEOPLE:
        raise JegalError(f"it lists more than {MAX_PEOPLE} people at one time")
    values = np.zeros((len(distinct), columns.max() + 1, *points.shape[1:]), np.float32)
    for joint in range(points.shape[1]):  # all at once would need a third copy
        values[rows, columns, joint] = points[kept, joint]
    return distinct, values, bool(has_identities)
