"""Tables as people type them and spreadsheets save them: manifests and CSV transcripts."""

import csv
import io
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from jegal.errors import JegalError
from jegal.media.clock import MAX_SECONDS

DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
# How R, pandas, databases and spreadsheets write an empty cell.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_CLOCK = re.compile(r"(?:(\d{1,8}):)?(\d{1,8}):([0-5]\d(?:[.,]\d+)?)")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"\d{1,3}(?:([.,])\d{3})+(?!\1)[.,]\d+|\d{1,3}(?:(\s)\d{3})+(?:[.,]\d+)?")

_CELL_LIMIT_LOCK = threading.Lock()


@dataclass(frozen=True)
class Row:
    """`cells` is keyed by `column_key`; `line` counts from 1, as an editor does."""

    line: int
    cells: dict[str, str]
    decimal_mark: str

    def get(self, column: str) -> str | None:
        """The cell, or None if it is absent, empty or marked as missing."""
        cell = self.cells.get(column, "")
        return None if not cell or cell.lower() in _MISSING else cell

    def number(self, column: str) -> float | None:
        cell = self.get(column)
        return None if cell is None else self._parse_number(column, cell)

    def seconds(self, column: str) -> float | None:
        """A time written as 75.5, 75.5 s, 1:15.5 or 0:01:15.5."""
        cell = self.get(column)
        if cell is None:
            return None
        if clock := _CLOCK.fullmatch(cell):
            hours, minutes, rest = clock.groups("0")
            return round(3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", ".")), 9)
        seconds = self._parse_number(column, cell.removesuffix("s").rstrip())
        if abs(seconds) >= MAX_SECONDS:
            raise self.error(f"{column} is {cell[:40]}, which is too large for a time")
        return seconds

    def error(self, problem: str) -> JegalError:
        return JegalError(f"row {self.line}: {problem}")

    def _parse_number(self, column: str, cell: str) -> float:
        if (unclear := _MAYBE_THOUSANDS.fullmatch(cell)) and unclear[1] != self.decimal_mark:
            raise self.error(
                f"{column} is {cell!r}, which could be a fraction or thousands: write "
                f"{cell.replace(unclear[1], self.decimal_mark)} or {cell.replace(unclear[1], '')}"
            )
        if grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1] or grouped[2], "")
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {self.cells[column]!r}, which is not a number")
        return value


@dataclass(frozen=True)
class Table:
    titles: dict[str, str]  # each column's key, and its title as the file spells it
    rows: list[Row]
    delimiter: str


def column_key(title: str) -> str:
    """`Start Time (s)` becomes `start_time_s`."""
    return "_".join(re.findall(r"[^\W_]+", title.lower()))


def read_table(
    text: str,
    is_header: Callable[[list[str]], bool],
    mend: Callable[[list[str], list[str]], list[str]] | None = None,
) -> Table | None:
    """The rows below the first one whose keys satisfy `is_header`; None if there is no such row.

    `mend(keys, cells)` may repair a row that has more cells than the header.
    """
    top = "\n".join(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER])
    found = [
        (-sum(map(bool, cells)), line, delimiter, cells)
        for delimiter in DELIMITERS
        for line, cells in split_rows(top, delimiter, strict=False)
        if is_header([column_key(cell) for cell in cells])
    ]
    if not found:
        return None
    # A title such as "Video", or a header split at the wrong delimiter, has fewer cells.
    _, header_line, delimiter, titles = min(found, key=lambda match: match[:2])
    keys = [column_key(title) for title in titles]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise JegalError(f"row {header_line}: two columns are called {repeated[0]!r}")
    body = []
    for line, cells in split_rows(text, delimiter, skip_lines=header_line):
        if cells == titles:  # files were joined, each with its header
            continue
        if len(cells) > len(keys) and mend:
            cells = mend(keys, cells)
        if any(cells[len(keys) :]):
            raise JegalError(
                f"row {line} has {len(cells)} cells and the header has {len(keys)}: "
                f"put quotes around any cell that holds {delimiter!r}"
            )
        body.append((line, cells))
    named = {key: title for key, title in zip(keys, titles, strict=True) if key}
    return Table(named, make_rows(keys, body, delimiter), delimiter)


def make_rows(keys: Sequence[str], body: list[tuple[int, list[str]]], delimiter: str) -> list[Row]:
    marks = {
        decimal[1]
        for _, cells in body
        for cell in cells
        if (decimal := _DECIMAL.fullmatch(cell)) and not _MAYBE_THOUSANDS.fullmatch(cell)
    }
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    mark = "," if marks == {","} or (delimiter == ";" and not marks) else "."
    rows = [
        Row(line, {key: cell for key, cell in zip(keys, cells, strict=False) if key}, mark)
        for line, cells in body
    ]
    return rows[:-1] if len(rows) > 2 and _is_total(rows[-1], rows[:-1]) else rows


def _is_total(last: Row, others: list[Row]) -> bool:
    """ "Total" may be a speaker's last word, so a column has to add up as well."""
    if not any(cell.lower().rstrip(":") in ("total", "sum") for cell in last.cells.values()):
        return False
    for column in last.cells:
        with suppress(JegalError):
            total = last.number(column)
            if total and math.isclose(total, sum(row.number(column) or 0 for row in others)):
                return True
    return False


def split_rows(
    text: str, delimiter: str, skip_lines: int = 0, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    lines = io.StringIO(text).readlines()[skip_lines:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    done = 0
    for raw_cells in _with_long_cells(reader):
        line = skip_lines + done + 1
        if strict and any("\n" in cell for cell in raw_cells):
            _check_quotes(lines[done : reader.line_num], delimiter, line)
        cells = [cell.strip() for cell in raw_cells]
        if any(cells) and not cells[0].startswith("```"):
            yield line, cells
        done = reader.line_num


def _with_long_cells(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """A cell may hold a whole talk. The limit is the process's, so it is raised for each row."""
    while True:
        with _CELL_LIMIT_LOCK:
            limit = csv.field_size_limit(2**26)
            try:
                cells = next(reader, None)
            finally:
                csv.field_size_limit(limit)
        if cells is None:
            return
        yield cells


def _check_quotes(lines: list[str], delimiter: str, first_line: int) -> None:
    """A quote that is never closed would swallow the rows below it."""
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        list(_with_long_cells(reader))
    except csv.Error:
        raise JegalError(f"row {first_line} opens a quote that it does not close") from None


def as_text(cell: str) -> str:
    """After an apostrophe, a spreadsheet does not run a cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
