"""Tiers of timed text, as ELAN, Praat and spreadsheets need them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count

from jegal.tables import as_text

Tiers = Mapping[str, Iterable[tuple[float, float, str]]]  # name → (start, end, text), in seconds
Lane = list[tuple[int, int, str]]  # in milliseconds, in order, and never overlapping

_UNPRINTABLE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # XML cannot hold most of these


def lanes(tiers: Tiers, taken: Collection[str] = ()) -> dict[str, Lane]:
    """Neither program lets a tier's intervals overlap, so one that would goes to `name (2)`.

    That is also the name of a tier whose own is `taken`. An interval lasts at least a millisecond.
    """
    result: dict[str, Lane] = {}
    for name, intervals in tiers.items():
        own: list[Lane] = [[]]
        for start, end, text in sorted(intervals):
            begin = max(0, round(start * 1000))
            lane = next((lane for lane in own if not lane or lane[-1][1] <= begin), None)
            if lane is None:
                own.append(lane := [])
            lane.append((begin, max(begin + 1, round(end * 1000)), printable(text)))
        names = (printable(name if number == 1 else f"{name} ({number})") for number in count(1))
        for lane in own:
            result[next(free for free in names if free not in taken and free not in result)] = lane
    return result


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """With a byte-order mark, without which Excel garbles accents. No text is run as a formula."""
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: as_text(printable(v)) if isinstance(v, str) else v for k, v in row.items()}
        )
    return text.getvalue().encode("utf-8-sig")
