"""What each reader gives: a file's points at the file's own rate, in its own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jegal.keypoints.layouts import Layout

MAX_PEOPLE = 32

# Gives our names for the joints that a file names.
Recogniser = Callable[[Sequence[str]], Layout]


class Span(NamedTuple):
    """The half-open samples of one track. People count from 0."""

    person: int
    first: int
    stop: int


class StatedTrack(NamedTuple):
    """A track that the file itself marks. It lasts until the next one in its column, at most."""

    person: int
    first: int
    column: int


class StatedTurn(NamedTuple):
    """When a person speaks or, if it is unclear who does, is the main person in view."""

    person: int
    first: int
    stop: int
    speaks: bool


def in_free_columns(spans: Sequence[Span]) -> list[StatedTrack]:
    """Each track in the first column that is free, so that few columns hold many people."""
    stops: list[int] = []
    columns = {}
    for span in sorted(spans, key=lambda span: (span.first, span.person)):
        column = next((at for at, stop in enumerate(stops) if stop <= span.first), len(stops))
        stops[column : column + 1] = [span.stop]
        columns[span] = column
    return [StatedTrack(span.person, span.first, columns[span]) for span in spans]


@dataclass(frozen=True)
class Samples:
    values: np.ndarray  # keypoints [N, people, K, values] or features [N, 1, D]; may be mapped
    joints: Layout | None = None  # None where the file does not say
    coordinates: str | None = None
    times: np.ndarray | None = None  # seconds, rising
    frame_numbers: np.ndarray | None = None  # in place of times, where some may be skipped
    has_identities: bool = True  # whether a column is meant to hold one person throughout
    # Only in what `jegal track` wrote, whose people, cuts, units and axes need no guessing.
    tracks: tuple[StatedTrack, ...] = ()
    turns: tuple[StatedTurn, ...] = ()
    usual_up: str | None = None  # the format's convention, for a body that does not show it
