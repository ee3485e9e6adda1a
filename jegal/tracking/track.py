"""The track of one person through one shot, and cutting and joining tracks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from jegal.tracking.framing import Framing

NO_PERSON = "no person is in view"


@dataclass(frozen=True, eq=False)
class VideoTrack:
    """Every array has one row for each frame from `first` to `stop`."""

    first: int
    stop: int
    keypoints: np.ndarray = field(repr=False)  # float32 [T, 75, 3]: see keypoints/skeleton.py
    heads: np.ndarray = field(repr=False)  # [T, 3]: x, y and size, in pixels
    framing: Framing = field(repr=False)
    # [T]. It gives the speech away, so it serves to choose the speaker and is never stored.
    jaw_speeds: np.ndarray = field(repr=False)
    face_found: np.ndarray = field(repr=False)  # bool [T]
    frame_size: tuple[int, int]  # width, height
    continues: bool = False  # whether the person was also there just before `first`

    def part(self, first: int, stop: int) -> "VideoTrack":
        """The track over frames `first` to `stop` of the file, with the same crops."""
        if not self.first <= first <= stop <= self.stop:
            raise ValueError(f"frames {first} to {stop} are not within {self}")
        rows = slice(first - self.first, stop - self.first)
        framing = Framing(**{name: array[rows] for name, array in _arrays(self.framing).items()})
        return replace(
            self,
            first=first,
            stop=stop,
            framing=framing,
            continues=self.continues or first > self.first,
            **{name: array[rows] for name, array in _arrays(self).items()},
        )


def join_tracks(pieces: Iterable[VideoTrack]) -> list[VideoTrack]:
    """Join the tracks of neighbouring segments where one person runs across the border."""
    groups: list[list[VideoTrack]] = []
    for piece in sorted(pieces, key=lambda piece: (piece.first, piece.heads[0, 0])):
        before = [group for group in groups if piece.continues and group[-1].stop == piece.first]
        nearest = min(before, key=lambda group: _heads_apart(group[-1], piece), default=None)
        if nearest is not None and _heads_apart(nearest[-1], piece) < 0.5:
            nearest.append(piece)
        else:
            groups.append([piece])
    return [
        replace(
            group[0],
            stop=group[-1].stop,
            framing=Framing(**_concatenated([piece.framing for piece in group])),
            **_concatenated(group),
        )
        for group in groups
    ]


def _heads_apart(earlier: VideoTrack, later: VideoTrack) -> float:
    return float(np.linalg.norm(earlier.heads[-1, :2] - later.heads[0, :2]) / later.heads[0, 2])


def _arrays(record: VideoTrack | Framing) -> dict[str, Any]:
    values = {entry.name: getattr(record, entry.name) for entry in fields(record)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _concatenated(records: list[Any]) -> dict[str, Any]:
    return {
        name: np.concatenate([getattr(record, name) for record in records])
        for name in _arrays(records[0])
    }
