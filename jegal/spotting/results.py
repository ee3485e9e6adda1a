"""What spotting finds."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jegal.keypoints.layouts import Layout
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.transcripts.labels import CANNOT_TELL, GESTURED, NOT_GESTURED, NOT_VISIBLE

HANDS_REST = "the hands rest"
COLUMNS = (
    "text", "start", "end", "person", "verdict", "score",
    "gesture_start", "gesture_end", "stroke", "reason", "corrected",
)  # fmt: skip
CSV_COLUMNS = ("video", *COLUMNS, "model", "threshold")


class Match(NamedTuple):
    """The gesture that matches a word best, whether or not that is well enough to count."""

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
    reason: str | None = None  # why the verdict does not come from the score
    corrected: bool = False  # whether the verdict is a person's, which no threshold changes
    match: Match | None = field(default=None, repr=False, compare=False)
    resting: bool = field(default=False, repr=False)  # no gesture is near the word
    doubt: str | None = field(default=None, repr=False)  # why the model cannot be believed here
    # Whether the user chose the threshold. In spite of doubt, a score that reaches it then counts.
    user_threshold: bool = field(default=False, repr=False, compare=False)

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
        if self.resting:
            return replace(self, verdict=NOT_GESTURED, reason=HANDS_REST)
        reaches = self.score >= threshold
        if self.doubt and not (reaches and self.user_threshold):
            return replace(self, verdict=CANNOT_TELL, reason=self.doubt)
        return replace(self, verdict=GESTURED if reaches else NOT_GESTURED, reason=None)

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
        """The verdicts at a threshold of your own. Nothing is computed again.

        If the model cannot tell, words that reach it are gestured, and the rest stay in doubt.
        """
        words = [replace(word, user_threshold=True) for word in self.words]
        return replace(self, words=words).with_verdicts(threshold)

    def with_verdicts(self, threshold: float) -> "Spotting":
        """The verdicts at another threshold, with the model believed no more than before."""
        return replace(self, words=[word.at(threshold) for word in self.words], threshold=threshold)

    @property
    def people(self) -> list[str | None]:
        """In order of their numbers. None comes last, for words that are nobody's."""
        people = {word.person for word in self.words} or {None}
        return sorted(people, key=lambda name: (name is None, len(name or ""), name))

    @property
    def doubts(self) -> list[str]:
        """Why the model cannot be believed where the hands gesture. Empty if it can."""
        return sorted({word.doubt for word in self.words if word.doubt and not word.resting})

    @property
    def provenance(self) -> str:
        return f"model {self.model or 'unnamed'}, threshold {self.threshold:g}"

    @property
    def gestured(self) -> list[SpottedWord]:
        return [word for word in self.words if word.gesture]

    def rows(self) -> list[dict[str, Any]]:
        return [word.row() | {"video": self.source.name} for word in self.words]
