"""Giving each person of a recording one label. No face is recognised: it goes by place and size."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from jegal.media.clock import FRAME_RATE
from jegal.tracking.track import VideoTrack, join_tracks

_MAX_DISTANCE = 1.5  # in head sizes
_MAX_SIZE_RATIO = 1.3


def person_label(index: int) -> str:
    return f"person {index + 1}"


def person_index(label: str) -> int:
    return int(label.removeprefix("person ")) - 1


@dataclass
class _KnownPerson:
    label: str
    latest: VideoTrack  # only its last second


class Reidentifier:
    """Remembers where everyone was last seen. Give it a recording's tracks in order of time."""

    def __init__(self) -> None:
        self._known: list[_KnownPerson] = []

    def label(self, tracks: list[VideoTrack]) -> list[str]:
        """New people are numbered by their first frame, and then from the left."""
        labels: dict[VideoTrack, str] = {}
        for first in sorted({track.first for track in tracks}):
            arrivals = sorted((t for t in tracks if t.first == first), key=lambda t: t.heads[0, 0])
            taken = {label for track, label in labels.items() if track.stop > first}
            candidates = [
                (_distance(k.latest, track), track, k) for track in arrivals for k in self._known
            ]
            for distance, track, known in sorted(candidates, key=lambda candidate: candidate[0]):
                if distance <= _MAX_DISTANCE and track not in labels and known.label not in taken:
                    labels[track], known.latest = known.label, _last_second(track)
                    taken.add(known.label)
            for track in arrivals:
                if track not in labels:
                    labels[track] = person_label(len(self._known))
                    self._known.append(_KnownPerson(labels[track], _last_second(track)))
        return [labels[track] for track in tracks]


def _last_second(track: VideoTrack) -> VideoTrack:
    # A copy, as a part would keep the whole track in memory.
    return deepcopy(track.part(max(track.first, track.stop - FRAME_RATE), track.stop))


def _distance(earlier: VideoTrack, later: VideoTrack) -> float:
    """In head sizes: 0 if the one runs on into the other, and infinite if the sizes differ."""
    if earlier.stop == later.first and len(join_tracks([earlier, later])) == 1:
        return 0.0
    before, after = np.median(earlier.heads, axis=0), np.median(later.heads[:FRAME_RATE], axis=0)
    if max(before[2], after[2]) > _MAX_SIZE_RATIO * min(before[2], after[2]):
        return np.inf
    return float(np.linalg.norm(before[:2] - after[:2]) / after[2])
