"""What each reader gives: a file's points at the file's own rate, in its own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jegal.keypoints.layouts import Layout

MAX_PEOPLE = 32

# Gives our names for the joints that a file names.
Recogniser = Callable[[Sequence[str]], Layout]


@dataclass(frozen=True)
class Samples:
    values: np.ndarray  # keypoints [N, people, K, values] or features [N, 1, D]; may be mapped
    joints: Layout | None = None  # None where the file does not say
    coordinates: str | None = None
    times: np.ndarray | None = None  # seconds, rising
    frame_numbers: np.ndarray | None = None  # in place of times, where some may be skipped
    has_identities: bool = True  # whether a column is meant to hold one person throughout
    usual_up: str | None = None  # the format's convention, for a body that does not show it
