"""A lazy, ordered map that overlaps the items which wait for S3."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from jegal.background import concurrently

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 512


def map_concurrently(
    function: Callable[[T], R], items: Iterable[T], waits: Callable[[T], bool]
) -> Iterator[R]:
    """Only an item that `waits` goes to a thread, which costs more than any other item takes."""
    items = iter(items)
    while batch := [(item, waits(item)) for item in islice(items, _BATCH)]:
        waited = iter(concurrently(function, [item for item, is_slow in batch if is_slow]))
        yield from (next(waited) if is_slow else function(item) for item, is_slow in batch)
