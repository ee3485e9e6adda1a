"""Sources or parts that one worker takes together, and stores in one file."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")

MAX_ITEMS = 256


@dataclass(frozen=True, slots=True)
class Group(Generic[Item]):
    """It is kept compressed, at some tens of bytes an item, as the driver holds all of a job's."""

    packed: bytes
    count: int
    weight: float

    @classmethod
    def of(cls, items: Sequence[Item], weight: float = 0.0) -> "Group[Item]":
        return cls(zlib.compress(pickle.dumps(items), 1), len(items), weight)

    def items(self) -> list[Item]:
        return pickle.loads(zlib.decompress(self.packed))


def grouped(
    items: Iterable[Item], weigh: Callable[[Item], float] = lambda _: 0, limit: float = 0
) -> Iterator[Group[Item]]:
    """Neighbours, up to a total weight of `limit`. A heavier item is a group of its own."""
    members: list[Item] = []
    total = 0.0
    for item in items:
        weight = weigh(item)
        if members and (total + weight > limit or len(members) == MAX_ITEMS):
            yield Group.of(members, total)
            members, total = [], 0.0
        members.append(item)
        total += weight
    if members:
        yield Group.of(members, total)


def items_of(groups: Iterable[Group[Item]]) -> Iterator[Item]:
    return (item for group in groups for item in group.items())
