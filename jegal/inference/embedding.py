"""The inputs and results of embedding. It imports no torch, so a job's driver starts quickly."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from jegal.errors import JegalError
from jegal.transcripts.word import Word

MODALITIES = ("video", "audio", "text")


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """Vectors of unit length. What was not asked for is None."""

    gesture: np.ndarray | None = None  # [frames, width], at 25 frames/s
    visible: np.ndarray | None = None  # [frames]; where False, `gesture` describes an empty frame
    content: np.ndarray | None = None  # [words, width]
    words: list[Word] = field(default_factory=list)  # times are NaN for a plain sentence
    first_frame: int = 0  # of `gesture`, in the file


def check_modalities(use: Collection[str]) -> list[str]:
    names = [name.strip() for name in use.split(",")] if isinstance(use, str) else list(use)
    if not names or not set(names) <= set(MODALITIES):
        raise JegalError(f"`use` takes any of video, audio and text, not {', '.join(names)!r}")
    return names
