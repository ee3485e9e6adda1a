"""One person's stretch of a source, as the index describes it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    source: str
    row: int
    video: str
    fingerprint: str
    speaker: str | None
    first: int
    frames: int
    spans: np.ndarray  # [W, 2], each word's frames in the track, half open
    timed: bool  # if not, every word spans the whole track
    has_audio: bool
    labels: dict[str, str]  # the manifest's other columns, its recording and its language
