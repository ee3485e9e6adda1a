"""Track a video one segment at a time, and join the segments into person tracks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from jegal.keypoints.layouts import MEDIAPIPE
from jegal.recordings.tracks import Chunk, Gap, PersonTrack
from jegal.storage import Location
from jegal.tracking.reidentification import Reidentifier
from jegal.tracking.track import VideoTrack, join_tracks

if TYPE_CHECKING:
    from jegal.tracking.tracker import PersonTracker, Tracked

_CACHED_SEGMENTS = 4  # enough for one chunk's margin to be the next one's start


class VideoTracks:
    """Ask for chunks in order of time, so that a person who reappears keeps their label."""

    def __init__(
        self, video: Location, tracker: Callable[[], "PersonTracker"], cropped: bool = False
    ) -> None:
        """`tracker` is called only when a segment has to be tracked, as it loads networks."""
        self._video, self._tracker, self._cropped = video, tracker, cropped
        self._reidentifier = Reidentifier()
        self._segment = lru_cache(_CACHED_SEGMENTS)(self._track_segment)

    def chunk(self, frames: range) -> Chunk:
        from jegal.tracking.tracker import SEGMENT_FRAMES

        reached, gaps = frames.start, list[Gap]()
        pieces: dict[str, list[VideoTrack]] = {}
        aligned = frames.start - frames.start % SEGMENT_FRAMES
        for start in range(aligned, frames.stop, SEGMENT_FRAMES):
            tracked, labels = self._segment(start, start + SEGMENT_FRAMES)
            reached = max(reached, min(frames.stop, tracked.frames.stop))
            gaps += tracked.untracked
            for person, track in zip(labels, tracked.tracks, strict=True):
                first, stop = max(frames.start, track.first), min(frames.stop, track.stop)
                if first < stop:
                    pieces.setdefault(person, []).append(track.part(first, stop))
            if len(tracked.frames) < SEGMENT_FRAMES:
                break
        tracks = [
            PersonTrack(
                person=person,
                first=track.first,
                motion=track.keypoints,
                layout=MEDIAPIPE,
                video=track,
                crops=partial(_tracked_crops, self._video, track, self._cropped),
            )
            for person, parts in pieces.items()
            for track in join_tracks(parts)
        ]
        return Chunk(range(frames.start, reached), tracks, _joined(gaps))

    def _track_segment(self, first: int, stop: int) -> tuple["Tracked", list[str]]:
        with self._video.local_copy() as path:
            tracked = self._tracker().track(path, first, stop)
        return tracked, self._reidentifier.label(tracked.tracks)


def _tracked_crops(
    video: Location, track: VideoTrack, cropped: bool, frames: range, steady_mask: bool
) -> Iterator[np.ndarray]:
    from jegal.tracking.crops import masked_crops

    part = track.part(frames.start, frames.stop)
    if cropped:
        part = replace(part, framing=part.framing.whole(part.frame_size))
    with video.local_copy() as path:
        yield from masked_crops(path, part, steady_mask)


def _joined(gaps: list[Gap]) -> tuple[Gap, ...]:
    """A gap that runs across the border of two segments is one gap."""
    joined: list[Gap] = []
    for first, stop, reason in gaps:
        if joined and joined[-1][1:] == (first, reason):
            first = joined.pop()[0]
        joined.append((first, stop, reason))
    return tuple(joined)
