"""Dividing work into the batches that a network takes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batches(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))


def alike(keys: Iterable[Hashable], size: int) -> Iterator[list[int]]:
    """Batches of the positions that have the same key, each in its first order."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return (batch for same in positions.values() for batch in batches(same, size))
