"""A spoken word and its place in time."""

from typing import NamedTuple


class Word(NamedTuple):
    """Times are seconds from the start of the file."""

    text: str
    start: float
    end: float
