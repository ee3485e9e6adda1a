"""What a recording yields: chunks of time, and the person tracks in them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.keypoints.activity import active_spans
from jegal.keypoints.layouts import Layout, is_named
from jegal.keypoints.samples import StatedTurn
from jegal.tracking.track import NO_PERSON, VideoTrack

# A half-open run of frames, and the reason that it is not used.
Gap = tuple[int, int, str]
# Given frames of the file and whether the mask is held still, yields uint8 [270, 480, 3] for each.
Crops = Callable[[range, bool], Iterable[np.ndarray]]


@dataclass(frozen=True, eq=False, kw_only=True)
class PersonTrack:
    """One person, in view without a break or a cut from frame `first` of the file."""

    person: str  # "person 1", "person 2" and so on
    first: int
    motion: np.ndarray = field(repr=False)  # keypoints [T, K, 3], or a user's features [T, D]
    layout: Layout | None = field(default=None, repr=False)  # None for features
    video: VideoTrack | None = None  # what the tracker measured, if it ran
    # The person's turns, where a file of keypoints states them.
    turns: tuple[StatedTurn, ...] | None = field(default=None, repr=False)
    crops: Crops | None = None
    stored_features: np.ndarray | None = field(default=None, repr=False)  # of the crops, [T, D]

    @property
    def stop(self) -> int:
        return self.first + len(self.motion)

    @property
    def frames(self) -> range:
        return range(self.first, self.stop)

    def within(self, frames: range) -> range:
        """Those of `frames` that the track covers."""
        return range(max(self.first, frames.start), min(self.stop, frames.stop))

    def rows(self, frames: range) -> slice:
        """Where `frames` of the file lie in the track's arrays."""
        return slice(frames.start - self.first, frames.stop - self.first)

    def present(self) -> np.ndarray:
        """bool [T]: false during a short drop-out. For features, every frame counts as present."""
        if self.layout is None:
            return np.ones(len(self.motion), bool)
        return self.motion[..., 2].max(axis=1) > 0

    def hands_in_view(self) -> np.ndarray:
        """bool [T]: whether a wrist shows or, if the points have no names, any point."""
        if self.layout is None:
            return self.present()
        points = self.motion[:, skeleton.WRISTS] if is_named(self.layout) else self.motion
        return points[..., 2].max(axis=1) >= skeleton.VISIBLE

    def idle(self, min_activity: float) -> np.ndarray:
        """bool [T]: the long rests that preprocessing drops, of which a model knows nothing."""
        idle = np.full(len(self.motion), self.layout is not None)
        if self.layout is not None:
            for first, stop in active_spans(self.motion, min_activity, self.layout):
                idle[first:stop] = False
        return idle


class Chunk(NamedTuple):
    frames: range  # those asked for that the recording has, without any margin
    tracks: list[PersonTrack]  # by first frame; they reach into the margins
    gaps: tuple[Gap, ...] = ()  # where there is no track, within `frames`


def no_person(name: str, gaps: Iterable[Gap]) -> str:
    """The error for a recording with no track, with the commonest specific reason if any."""
    frames: Counter[str] = Counter()
    for first, stop, reason in gaps:
        frames[reason] += stop - first
    del frames[NO_PERSON]
    if not frames:
        return f"no person was found in {name}"
    return f"no person could be tracked in {name}: {frames.most_common(1)[0][0]}"
