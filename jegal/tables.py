"""Tables as people type them and spreadsheets save them."""

import csv
import io
import marshal
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from jegal.errors import JegalError
from jegal.media.clock import MAX_SECONDS

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 30
_PACKED_ROWS = 1000
_BLOCK_CHARACTERS = 2**16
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
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {self.cells[column][:40]!r}, which is not a number")
        return value


@dataclass(frozen=True)
class Table:
    titles: dict[str, str]  # each column's key, and its title as the file spells it
    rows: list[Row]
    delimiter: str


class PackedRows:
    """Rows that can be read several times, and take no more memory than their text."""

    def __init__(
        self, keys: Sequence[str], body: Iterable[tuple[int, list[str]]], delimiter: str
    ) -> None:
        self.keys = list(keys)  # empty for a column without a title
        self._batches: list[bytes] = []
        self._count, marks, body, last = 0, set[str](), iter(body), None
        while batch := list(islice(body, _PACKED_ROWS)):
            self._batches.append(marshal.dumps(batch))
            self._count, last = self._count + len(batch), batch[-1]
            if "." not in marks:
                marks |= _decimal_marks({cell for _, cells in batch for cell in cells})
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        self.decimal_mark = "," if marks == {","} or (delimiter == ";" and not marks) else "."
        if last and self._count > 2:
            self._count -= 1
            if not _is_total(self._row(*last), self):
                self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        return (self._row(line, cells) for line, cells in self.cells())

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and its cells, which is quicker than making a `Row`."""
        return islice((row for batch in self._batches for row in marshal.loads(batch)), self._count)

    def _row(self, line: int, cells: list[str]) -> Row:
        named = dict(zip(self.keys, cells, strict=False))
        named.pop("", None)
        return Row(line, named, self.decimal_mark)


@dataclass(frozen=True)
class LongTable:
    titles: dict[str, str]
    rows: PackedRows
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

    `mend(keys, cells)` may repair a row that commas split into more cells than the header.
    """
    table = read_long_table(text, is_header, mend)
    return Table(table.titles, list(table.rows), table.delimiter) if table else None


def read_long_table(
    text: str,
    is_header: Callable[[list[str]], bool],
    mend: Callable[[list[str], list[str]], list[str]] | None = None,
) -> LongTable | None:
    """As `read_table`, for one that may have a million rows."""
    top = "\n".join(text.split("\n", LINES_ABOVE_HEADER)[:LINES_ABOVE_HEADER])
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

    def body() -> Iterator[tuple[int, list[str]]]:
        for line, cells in split_rows(text, delimiter, skip_lines=header_line):
            if cells == titles:  # files were joined, each with its header
                continue
            if len(cells) > len(keys) and mend and delimiter == ",":
                cells = mend(keys, cells)
            if any(cells[len(keys) :]):
                raise JegalError(
                    f"row {line} has {len(cells)} cells and the header has {len(keys)}: "
                    f"put quotes around any cell that holds {delimiter!r}"
                )
            yield line, cells

    named = {key: title for key, title in zip(keys, titles, strict=True) if key}
    return LongTable(named, PackedRows(keys, body(), delimiter), delimiter)


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    decimals = filter(None, map(_DECIMAL.fullmatch, cells))
    return {decimal[1] for decimal in decimals if not _MAYBE_THOUSANDS.fullmatch(decimal[0])}


def _is_total(last: Row, others: Iterable[Row]) -> bool:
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
    lines: list[str] = []  # of the row at hand
    below = islice(_lines(text), skip_lines, None)
    reader = csv.reader(_noting(below, lines), delimiter=delimiter, skipinitialspace=True)
    line = skip_lines + 1
    for raw_cells in _with_long_cells(reader):
        if strict and '"' in lines[0] and any("\n" in cell for cell in raw_cells):
            _check_quotes(lines, delimiter, line)
        cells = list(map(str.strip, raw_cells))
        if any(cells) and not cells[0].startswith("```"):
            yield line, cells
        line += len(lines)
        lines.clear()


def _lines(text: str) -> Iterator[str]:
    """In blocks, as StringIO takes four bytes for each character."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        # With its line end, a last row that is cut off inside quotes shows that they are open.
        yield from io.StringIO(text[start:stop].removesuffix("\n") + "\n")
        start = stop


def _noting(lines: Iterable[str], noted: list[str]) -> Iterator[str]:
    for line in lines:
        noted.append(line)
        yield line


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
