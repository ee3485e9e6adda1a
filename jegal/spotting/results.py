"""What spotting finds."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jegal.keypoints.layouts import Layout
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.transcripts.labels import GESTURED, NOT_GESTURED, NOT_VISIBLE

COLUMNS = (
    "text", "start", "end", "person", "verdict", "score",
    "gesture_start", "gesture_end", "stroke", "reason", "corrected",
)  # fmt: skip


class Match(NamedTuple):
    """Where the hands come nearest to a word, whether or not that is near enough to count."""

    start: float
    end: float
    stroke: float
    curve: np.ndarray  # as in `Strokes`
    box: tuple[float, ...] | None  # the person's left, top, right and bottom, from 0 to 1


@dataclass(frozen=True, kw_only=True)
class SpottedWord:
    """Times are seconds from the start of the file. `start` and `end` are the spoken word's."""

    text: str
    start: float
    end: float
    person: str | None = None
    verdict: str = NOT_VISIBLE
    score: float | None = None
    reason: str | None = None  # why it is not visible, or why the model cannot tell
    corrected: bool = False  # whether the verdict is a person's, which no threshold changes
    match: Match | None = field(default=None, repr=False, compare=False)

    @property
    def gesture(self) -> Match | None:
        return self.match if self.verdict == GESTURED else None

    @property
    def gesture_start(self) -> float | None:
        return self.gesture.start if self.gesture else None

    @property
    def gesture_end(self) -> float | None:
        return self.gesture.end if self.gesture else None

    @property
    def stroke(self) -> float | None:
        return self.gesture.stroke if self.gesture else None

    def at(self, threshold: float) -> "SpottedWord":
        if self.score is None or self.corrected:
            return self
        return replace(self, verdict=GESTURED if self.score >= threshold else NOT_GESTURED)

    def row(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in COLUMNS}


@dataclass(frozen=True)
class Spotting:
    source: Source
    words: list[SpottedWord] = field(repr=False)
    threshold: float
    wanted: tuple[str, ...] = ()  # if only these words were looked for
    array: np.ndarray | None = field(default=None, repr=False, compare=False)  # if not from a file
    layout: Layout | None = field(default=None, repr=False)  # of the model that read it
    model: str = ""  # as the user named it

    def recording(self) -> Recording:
        return Recording(self.source, View(layout=self.layout), array=self.array)

    def at(self, threshold: float) -> "Spotting":
        """The verdicts at another threshold. Nothing is computed again."""
        return replace(self, words=[word.at(threshold) for word in self.words], threshold=threshold)

    @property
    def gestured(self) -> list[SpottedWord]:
        return [word for word in self.words if word.gesture]

    def rows(self) -> list[dict[str, Any]]:
        return [word.row() | {"video": self.source.name} for word in self.words]
