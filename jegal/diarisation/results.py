"""What `jegal speaker` answers."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from jegal.errors import JegalError

NOBODY, UNKNOWN = "nobody", "unknown"
DEFAULT_CONFIDENCE = 0.6

Evidence = Literal["all", "gestures"]


class Turn(NamedTuple):
    start: float  # seconds in the file
    end: float
    speaker: str  # "person 1" and so on, NOBODY or UNKNOWN
    confidence: float | None  # of a person: the mean probability that they speak
    evidence: str | None = None  # of a person: "jaw" or "gestures"


class Place(NamedTuple):
    """Where a person is in a video, from frame `first`. Boxes are left, top, right and bottom."""

    person: str
    first: int
    boxes: np.ndarray  # [T, 4], in pixels
    heads: np.ndarray  # [T, 3]: x, y and size


@dataclass(frozen=True)
class Speaking:
    turns: list[Turn]  # in order, and covering the whole recording
    people: list[str]  # everyone who was seen
    places: list[Place] = field(repr=False)


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise JegalError(f"the confidence is a chance between 0 and 1, not {confidence:g}")
