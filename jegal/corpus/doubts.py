"""Signs that a track follows the wrong person, or is of little use. No face is recognised."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton

# Each sign grows from nothing at its first value to its full weight at its second.
_SHORT_SECONDS = (4.0, 1.0)
_WORDS_PER_SECOND = (1.5, 0.5)
_SHARE_WITH_HANDS = (0.5, 0.0)
_SIZE_RATIO = (1.2, 1.8)
_SHOULDER_WIDTHS_AWAY = (0.75, 2.0)
_COLOUR_DIFFERENCE = (10.0, 25.0)  # in CIELAB, where 10 is plainly another colour
# One person is often filmed from two cameras, and seldom changes clothes within a recording.
_STRONG, _MODERATE, _WEAK = 2.0, 1.0, 0.5
_MAX_PEERS = 50
_MIN_OTHER_RECORDINGS = 5  # to know what a speaker usually wears
DOUBTFUL = 0.5  # the score from which a track is called doubtful


class Doubt(NamedTuple):
    weight: float
    reason: str


@dataclass(eq=False, kw_only=True)
class TrackFacts:
    """What is known of one track. None stands for what was not measured."""

    source: str
    recording: str
    speaker: str | None
    seconds: float
    words: int | None
    is_cut_short: bool  # its source goes on before or after it
    hands: float | None = None  # the share of frames with a wrist in view
    size: float | None = None  # of the shoulders
    place: np.ndarray | None = None  # [2]
    clothes: np.ndarray | None = None  # [quantiles, 3], in CIELAB
    doubts: list[Doubt] = field(default_factory=list)  # the heaviest first

    @property
    def score(self) -> float:
        return sum(doubt.weight for doubt in self.doubts)

    @property
    def group(self) -> tuple[str, str | None]:
        """The tracks of one group should show one person in one set of clothes."""
        return self.recording, self.speaker

    def measure(self, keypoints: np.ndarray) -> None:
        """From named keypoints [T, K, 3]."""
        seen = keypoints[..., 2] >= skeleton.VISIBLE
        self.hands = float(seen[:, skeleton.WRISTS].any(axis=1).mean())
        shoulders = keypoints[seen[:, skeleton.SHOULDERS].all(axis=1), skeleton.SHOULDERS, :2]
        if len(shoulders):
            widths = np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1)
            if size := float(np.quantile(widths, 0.9)):  # turning narrows the shoulders
                self.size, self.place = size, np.median(shoulders.mean(axis=1), axis=0)


def rank(tracks: Sequence[TrackFacts]) -> list[TrackFacts]:
    """Set each track's doubts from what is known so far, and put the most doubtful first."""
    for track in tracks:
        track.doubts = list(_own_doubts(track))
    for group in grouped(tracks, lambda track: track.group):
        _compare_within_recording(group)
    for group in grouped([t for t in tracks if t.speaker], lambda track: track.speaker):
        _compare_across_recordings([track for track in group if track.clothes is not None])
    for track in tracks:
        track.doubts = sorted((doubt for doubt in track.doubts if doubt.weight), reverse=True)
    return sorted(tracks, key=lambda track: -track.score)


def grouped(
    tracks: Sequence[TrackFacts], key: Callable[[TrackFacts], Hashable]
) -> list[list[TrackFacts]]:
    groups = defaultdict(list)
    for track in tracks:
        groups[key(track)].append(track)
    return list(groups.values())


def _own_doubts(track: TrackFacts) -> Iterator[Doubt]:
    if track.is_cut_short:
        weight = _MODERATE * _ramp(track.seconds, _SHORT_SECONDS)
        yield Doubt(weight, f"it is a short part of its source ({track.seconds:.1f} s)")
    if track.words is not None:
        weight = _MODERATE * _ramp(track.words / track.seconds, _WORDS_PER_SECOND)
        yield Doubt(
            weight, f"there is little speech ({track.words} word(s) in {track.seconds:.1f} s)"
        )
    if track.hands is not None:
        weight = _WEAK * _ramp(track.hands, _SHARE_WITH_HANDS)
        yield Doubt(weight, f"a hand is in view in only {track.hands:.0%} of its frames")


def _compare_within_recording(group: list[TrackFacts]) -> None:
    sized = [track for track in group if track.size]
    for track, ratio in _from_the_majority(sized, "size", lambda a, b: np.maximum(a / b, b / a)):
        reason = f"the body's size differs by a factor of {ratio:.1f} from most of the recording"
        track.doubts.append(Doubt(_WEAK * _ramp(ratio, _SIZE_RATIO), reason))
    for track, away in _from_the_majority(sized, "place", lambda a, b: np.hypot(*(a - b).T)):
        widths = away / (track.size or 1)
        reason = f"the body is {widths:.1f} shoulder widths from its place in most of the recording"
        track.doubts.append(Doubt(_WEAK * _ramp(widths, _SHOULDER_WIDTHS_AWAY), reason))
    dressed = [track for track in group if track.clothes is not None]
    for track, difference in _from_the_majority(dressed, "clothes", _colour_difference):
        reason = "the clothes differ in colour from those in most of the recording"
        track.doubts.append(Doubt(_STRONG * _ramp(difference, _COLOUR_DIFFERENCE), reason))


def _compare_across_recordings(dressed: list[TrackFacts]) -> None:
    """People change clothes between recordings, so only colours that they never wear count."""
    recordings = np.array([track.recording for track in dressed])
    if len(set(recordings)) <= _MIN_OTHER_RECORDINGS:
        return
    clothes = np.array([track.clothes for track in dressed])
    for track, own in zip(dressed, clothes, strict=True):
        nearest = _colour_difference(clothes[recordings != track.recording], own).min()
        reason = "the clothes are unlike any in the speaker's other recordings"
        track.doubts.append(Doubt(_MODERATE * _ramp(nearest, _COLOUR_DIFFERENCE), reason))


def _from_the_majority(
    group: list[TrackFacts], name: str, distance: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Iterator[tuple[TrackFacts, float]]:
    """Each track's median distance from the group, by duration.

    A track counts among its own peers, so of two that differ, only the shorter is in doubt.
    """
    if len(group) < 2:
        return
    peers = group[:: -(-len(group) // _MAX_PEERS)]
    values = np.array([getattr(peer, name) for peer in peers])
    seconds = np.array([peer.seconds for peer in peers])
    for track in group:
        distances = distance(values, getattr(track, name))
        order = distances.argsort()
        middle = seconds[order].cumsum().searchsorted(seconds.sum() / 2, side="right")
        yield track, float(distances[order[middle]])


def _colour_difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.linalg.norm(one - other, axis=-1).mean(axis=-1)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(min(max((value - ends[0]) / (ends[1] - ends[0]), 0), 1))
