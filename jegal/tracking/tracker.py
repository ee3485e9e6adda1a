"""From a video file to the tracks of the people in it."""

from collections.abc import Iterator
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.media.clock import FRAME_RATE
from jegal.media.video import read_frames
from jegal.tracking.assembly import assemble
from jegal.tracking.networks import Networks
from jegal.tracking.opencv import single_threaded_opencv
from jegal.tracking.shot_tracker import SEARCH_FRAMES, ShotTracker
from jegal.tracking.shots import number_shots
from jegal.tracking.track import NO_PERSON, VideoTrack, join_tracks
from jegal.tracking.tracklets import Shot

SEGMENT_FRAMES = 500
# Tracking starts this long before a segment, so that people in view are known by its first frame.
_WARM_UP_FRAMES = 2 * SEARCH_FRAMES
_MIN_SHOT_FRAMES = FRAME_RATE  # telling a person from a photo takes about a second

SHORT_SHOTS = "the shots are too short to follow anyone"
SIDEWAYS = "the person lies on their side: rotate the video"
UPSIDE_DOWN = "the person is upside down: rotate the video"


class Tracked(NamedTuple):
    frames: range  # those of the range asked for that the video has
    tracks: list[VideoTrack]  # by start, and then from the left
    untracked: list[tuple[int, int, str]]  # (first, stop, reason) for the frames with no track


class PersonTracker:
    """Loads the networks once and uses one core.

    With `hands=False` the hand points stay empty and the pose is measured half as often. `stride`
    overrides the number of frames between poses. With `crops` the chin, where a crop's mask ends,
    is measured on every frame.
    """

    def __init__(self, hands: bool = True, stride: int | None = None, crops: bool = False) -> None:
        stride = stride or (2 if hands else 4)
        self._shot_tracker = ShotTracker(Networks(hands), hands, stride, 1 if crops else 4)

    def tracks(self, path: Path, first: int = 0, stop: int | None = None) -> list[VideoTrack]:
        """The tracks alone of `track`."""
        return self.track(path, first, stop).tracks

    def track(self, path: Path, first: int = 0, stop: int | None = None) -> Tracked:
        """Everyone's tracks within frames `first` to `stop`, and why other frames have none.

        Every segment that the range touches is tracked whole and by itself, so a frame's
        keypoints and crop do not depend on the range asked for.
        """
        pieces, reasons = [], []  # one reason for each frame from `first` on
        for segment, shots in self.segments(path, first, stop):
            wanted_first = max(first, segment.start)
            wanted_stop = segment.stop if stop is None else min(stop, segment.stop)
            for shot_first, shot in shots:
                for tracklet in shot.people():
                    track = assemble(shot, tracklet, shot_first)
                    span = max(track.first, wanted_first), min(track.stop, wanted_stop)
                    if span[0] < span[1]:
                        pieces.append(track.part(*span))
                wanted = slice(max(wanted_first - shot_first, 0), max(wanted_stop - shot_first, 0))
                reasons += _untracked_reasons(shot)[wanted]
        untracked, reached = [], first
        for reason, run in groupby(reasons):
            run_first, reached = reached, reached + len(list(run))
            if reason is not None:
                untracked.append((run_first, reached, reason))
        return Tracked(range(first, reached), join_tracks(pieces), untracked)

    def segments(
        self, path: Path, first: int = 0, stop: int | None = None
    ) -> Iterator[tuple[range, list[tuple[int, Shot]]]]:
        """Yield each segment's frames and its (first frame, shot) pairs, warm-up included."""
        for start in count(first - first % SEGMENT_FRAMES, SEGMENT_FRAMES):
            if stop is not None and max(start, first) >= stop:
                return
            shots, reached = [], max(start - _WARM_UP_FRAMES, 0)
            end = start + SEGMENT_FRAMES
            frames = read_frames(path, reached, end)
            with single_threaded_opencv():
                for _, numbered in groupby(number_shots(frames), key=lambda pair: pair[0]):
                    shot = self._shot_tracker.track(frame for _, frame in numbered)
                    shots.append((reached, shot))
                    reached += shot.frames
            yield range(start, reached), shots
            if reached < end:
                return


def _untracked_reasons(shot: Shot) -> list[str | None]:
    """Why each frame of the shot has no track, or None if it has one."""
    reasons = np.full(shot.frames, _shot_reason(shot), object)
    for tracklet in shot.people():
        reasons[tracklet.first_seen : tracklet.last_seen + 1] = None
    return reasons.tolist()


def _shot_reason(shot: Shot) -> str:
    """Why a frame of this shot would have no track."""
    # A face on its side is seldom found, so such a tracklet need not pass for a person.
    moving = [tracklet for tracklet in shot.tracklets if tracklet.liveness.alive]
    longest = max(moving, key=lambda tracklet: len(tracklet.poses), default=None)
    if longest is not None and not longest.is_upright:
        return UPSIDE_DOWN if longest.tilt_degrees > 135 else SIDEWAYS
    if shot.frames < _MIN_SHOT_FRAMES and (shot.tracklets or any(shot.faces.values())):
        return SHORT_SHOTS
    return NO_PERSON
