"""Opening benchmark lists. A list's columns say which benchmark it is of."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from jegal import tables
from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.evaluation.benchmarks.catalogue import BENCHMARKS, Benchmark
from jegal.evaluation.benchmarks.lists import BenchmarkList
from jegal.storage import Location

MAX_ROWS = 10_000  # a gallery's scores take memory by the square of its rows


def read_lists(files: Sequence[str | Path]) -> list[BenchmarkList]:
    """At most one for each benchmark, as their scores share one set of names."""
    found: dict[str, BenchmarkList] = {}
    for listed in (read_list(Location.of(file)) for file in files):
        if (other := found.setdefault(listed.benchmark.name, listed)) is not listed:
            raise JegalError(
                f"{other.file} and {listed.file} are both lists of {other.benchmark.name}'s form: "
                "give one at a time"
            )
    return [found[benchmark.name] for benchmark in BENCHMARKS if benchmark.name in found]


def read_list(file: Location) -> BenchmarkList:
    if file.is_folder() or not file.exists():
        raise JegalError(f"{file} is not a file: give a benchmark's .csv list")
    try:
        text = unicodedata.normalize("NFC", decode(file.read_bytes()))
        table = tables.read_table(text, lambda keys: bool(_benchmark(keys)))
        if table is None or not (benchmark := _benchmark(list(table.titles))):
            forms = "; ".join(f"{', '.join(each.columns)} ({each.name})" for each in BENCHMARKS)
            raise JegalError(f"it is not a benchmark list, which has the columns {forms}")
        if not 0 < len(table.rows) <= MAX_ROWS:
            raise JegalError(f"it has {len(table.rows)} rows, and a list has 1 to {MAX_ROWS}")
        return BenchmarkList(benchmark, file.name, [benchmark.read_row(row) for row in table.rows])
    except JegalError as error:
        raise JegalError(f"{file.name}: {error}") from error


def _benchmark(columns: list[str]) -> Benchmark | None:
    fitting = [benchmark for benchmark in BENCHMARKS if set(benchmark.columns) <= set(columns)]
    return max(fitting, key=lambda benchmark: len(benchmark.columns), default=None)
