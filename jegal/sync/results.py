"""What `jegal sync` finds, and its table."""

from dataclasses import dataclass, field
from typing import Any, Literal

from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.transcripts.tiers import csv_bytes

Evidence = Literal["all", "gestures"]

REACH_FRAMES = 50
MAX_REACH_FRAMES = 750
_COLUMNS = (
    *("video", "offset_frames", "offset_seconds", "best_guess_frames"),
    *("range_low_frames", "range_high_frames", "confidence", "drifts", "drift_percent"),
    *("evidence", "reason", "searched_frames", "watched_frames", "out"),
)


@dataclass(frozen=True, kw_only=True)
class Offset:
    """How late a recording's sound is, in frames of 1/25 s. Early sound is negative."""

    frames: int | None  # None for "cannot tell", and if it drifts
    best_guess_frames: int  # if it drifts, for the middle of what was watched
    range_frames: tuple[int, int]  # holds the truth at least 95% of the time; both ends included
    confidence: float  # 1 − the chance that unrelated sound would agree as well somewhere
    drifts: bool = False  # the offset changes during the recording
    drift_percent: float | None = None  # 1 means that the sound falls 1 s behind in 100 s
    evidence: str  # "gestures", "jaw and gestures", or "given" for an offset that was applied
    reason: str | None = None  # why `frames` is None
    searched_frames: int  # to each side; less than asked for in a short clip
    watched_frames: int

    @classmethod
    def given(cls, frames: int) -> "Offset":
        return cls(
            frames=frames, best_guess_frames=frames, range_frames=(frames, frames),
            confidence=1.0, evidence="given", searched_frames=0, watched_frames=0,
        )  # fmt: skip

    @property
    def seconds(self) -> float | None:
        return None if self.frames is None else self.frames / FRAME_RATE


@dataclass(frozen=True, kw_only=True)
class Synced:
    """One of several recordings."""

    video: str
    offset: Offset
    out: str | None = None  # the corrected copy
    copy_error: str | None = None  # why a known offset gave no copy

    def row(self) -> dict[str, Any]:
        offset = self.offset
        return {
            "video": self.video,
            "offset_frames": offset.frames,
            "offset_seconds": offset.seconds,
            "best_guess_frames": offset.best_guess_frames,
            "range_frames": list(offset.range_frames),
            "confidence": offset.confidence,
            "drifts": offset.drifts,
            "drift_percent": offset.drift_percent,
            "evidence": offset.evidence,
            "reason": offset.reason or self.copy_error,
            "searched_frames": offset.searched_frames,
            "watched_frames": offset.watched_frames,
            "out": self.out,
        }


@dataclass
class Offsets:
    """Each recording's offset, in the order given."""

    recordings: list[Synced] = field(default_factory=list)
    rejected: list[dict[str, str]] = field(default_factory=list)  # video and reason
    model: str | None = None  # its name; None if the offset was given
    one_file: bool = False  # one recording was named by itself, and not by a folder or a manifest

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        rows = [each.row() for each in self.recordings]
        found = rows[0] if self.one_file else {"recordings": rows, "rejected": self.rejected}
        return {"model": self.model, **found}

    def csv(self) -> bytes:
        """A rejected recording has only its name and the reason."""
        rows = [each.row() for each in self.recordings]
        for row in rows:
            row["range_low_frames"], row["range_high_frames"] = row.pop("range_frames")
        return csv_bytes(_COLUMNS, [*rows, *self.rejected])


def check_reach(reach_frames: int) -> None:
    if not 1 <= reach_frames <= MAX_REACH_FRAMES:
        raise JegalError(f"the search reaches 1 to {MAX_REACH_FRAMES} frames, not {reach_frames}")
