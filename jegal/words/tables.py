"""Tables as people type them and spreadsheets save them: manifests and CSV transcripts."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from jegal.errors import JegalError

DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
# How R, pandas, databases and spreadsheets write an empty cell.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")

csv.field_size_limit(2**26)  # a cell may hold the text of a whole talk


@dataclass(frozen=True)
class Row:
    """`cells` is keyed by `column_key`; `line` counts from 1, as an editor does."""

    line: int
    cells: dict[str, str]
    decimal_comma: bool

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
            hours, minutes, seconds = clock.groups("0")
            return round(
                3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", ".")), 9
            )
        return self._parse_number(column, cell.removesuffix("s").rstrip())

    def error(self, problem: str) -> JegalError:
        return JegalError(f"row {self.line}: {problem}")

    def _parse_number(self, column: str, cell: str) -> float:
        if _MAYBE_THOUSANDS.fullmatch(cell) and not self.decimal_comma:
            raise self.error(
                f"{column} is {cell!r}, which could be {cell.replace(',', '.')} or "
                f"{cell.replace(',', '')}: write one of those"
            )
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
    found = [
        (line, -len(cells), delimiter, cells)
        for delimiter in DELIMITERS
        for line, cells in islice(split_rows(text, delimiter, strict=False), _ROWS_ABOVE_HEADER)
        if is_header([column_key(cell) for cell in cells])
    ]
    if not found:
        return None
    # A title such as "Video" above the real header has fewer cells than it.
    header_line, _, delimiter, titles = min(found, key=lambda match: (match[1], match[0]))
    keys = [column_key(title) for title in titles]
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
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
    # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
    decimal_comma = delimiter == ";" or any(
        _DECIMAL_COMMA.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for _, cells in body
        for cell in cells
    )
    return [
        Row(line, {k: cell for k, cell in zip(keys, cells, strict=False) if k}, decimal_comma)
        for line, cells in body
    ]


def split_rows(
    text: str, delimiter: str, skip_lines: int = 0, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    lines = islice(io.StringIO(text), skip_lines, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = skip_lines + 1
    for cells in reader:
        if strict and any("\n" in cell for cell in cells):
            _check_quotes(text, delimiter, line, skip_lines + reader.line_num)
        if any(cells := [cell.strip() for cell in cells]):
            yield line, cells
        line = skip_lines + reader.line_num + 1


def _check_quotes(text: str, delimiter: str, first_line: int, last_line: int) -> None:
    """A quote that is never closed would swallow the rows below it."""
    lines = islice(io.StringIO(text), first_line - 1, last_line)
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise JegalError(f"row {first_line} opens a quote that it does not close") from None
