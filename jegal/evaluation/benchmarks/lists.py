"""What a benchmark's list holds: rows, each with a clip and what is asked about it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from jegal.media.clock import to_frames
from jegal.transcripts.word import Word

if TYPE_CHECKING:
    from jegal.evaluation.benchmarks.catalogue import Benchmark

Phrase = tuple[Word, ...]


@dataclass(frozen=True, kw_only=True)
class ListedClip:
    """One person in a stretch of a video."""

    stem: str  # ID_START-END, which names its download
    video_id: str
    start: float
    end: float
    track: str | None = None  # names the authors' crop
    box: tuple[float, ...] | None = None  # left, top, right, bottom, as shares of the frame

    @property
    def name(self) -> str:
        return f"{self.stem}/{self.track}" if self.track else self.stem

    @property
    def frames(self) -> int:
        return to_frames(self.end - self.start)


@dataclass(frozen=True, kw_only=True)
class ListedRow:
    clip: ListedClip
    words: Phrase
    target: int = 0  # which of `words` is asked about
    labels: dict[str, str] = field(default_factory=dict)
    negatives: tuple[ListedClip, ...] = ()
    gesture: tuple[int, int] | None = None  # its true frames, half-open
    gestured: bool | None = None

    @property
    def phrase(self) -> str:
        return " ".join(word.text for word in self.words)


@dataclass(frozen=True)
class BenchmarkList:
    benchmark: "Benchmark"
    file: str
    rows: list[ListedRow]

    @cached_property
    def clips(self) -> list[ListedClip]:
        return list(dict.fromkeys(clip for row in self.rows for clip in (row.clip, *row.negatives)))

    @cached_property
    def fingerprint(self) -> str:
        """Of what the rows ask, in any order, however the file was saved."""
        asked = sorted(
            json.dumps([[c.name for c in (r.clip, *r.negatives)], r.words, r.target, r.gesture])
            + str(r.gestured)
            for r in self.rows
        )
        return hashlib.sha256("\n".join(asked).encode()).hexdigest()[:12]
