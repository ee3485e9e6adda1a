"""What `jegal annotate` finds."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from jegal.annotation.phases import Hand
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source


@dataclass(frozen=True, kw_only=True)
class Gesture:
    """Times are seconds from the start of the file, and lengths are in shoulder widths."""

    person: str
    hand: Hand  # the person's own
    start: float
    end: float
    stroke_start: float
    stroke_end: float
    apex: float  # when the stroke's fastest movement ends
    duration: float
    # None only for a gesture that a person added where no hand was tracked.
    peak_speed: float | None = None  # of a wrist, in shoulder widths a second
    size: float | None = None  # the diagonal of the box that the busier wrist stays in
    height: float | None = None  # of the highest wrist, above the shoulders
    submovements: int | None = None
    holds: int | None = None
    hold_seconds: float | None = None
    # Where there is speech.
    words: str | None = None
    pitch_peak: float | None = None  # the time of the one nearest to the apex
    pitch_hz: float | None = None
    apex_lag: float | None = None  # positive if the apex comes after that peak
    label: str | None = None  # the user's own, for an interval of their tier
    corrected: bool = False  # whether a person added it, or changed its times or its hand

    def row(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in COLUMNS}


COLUMNS = tuple(each.name for each in fields(Gesture))


@dataclass(frozen=True)
class Annotation:
    """The gestures of one recording, in order of time."""

    source: Source
    gestures: list[Gesture] = field(repr=False)
    seconds: float  # where the part that was looked at ends
    # For each person, the stretches (start, end) in which a hand of theirs is in view.
    in_view: dict[str, list[tuple[float, float]]] = field(default_factory=dict, repr=False)
    array: np.ndarray | None = field(default=None, repr=False, compare=False)  # if not from a file
    method: str = "jegal's rules"  # what found the gestures

    @property
    def people(self) -> list[str]:
        """In order of their numbers."""
        return sorted(self.in_view, key=lambda person: (len(person), person))

    def recording(self) -> Recording:
        return Recording(self.source, array=self.array, needs_sound=False)

    def rows(self) -> list[dict[str, Any]]:
        return [{"video": self.source.name} | gesture.row() for gesture in self.gestures]
