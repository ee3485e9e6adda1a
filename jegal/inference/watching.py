"""A video file → what a model sees of its speaker, frame by frame, in bounded memory.

It uses the same tracker, speaker choice and crops as preprocessing.
"""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.media.audio import read_audio
from jegal.tracking.active_speaker import most_prominent, speaking_parts
from jegal.tracking.crops import CROP_HEIGHT, CROP_WIDTH, masked_crops
from jegal.tracking.tracker import SEGMENT_FRAMES, PersonTrack, PersonTracker, join_tracks


class Run(NamedTuple):
    """Consecutive frames of one person, or of nobody."""

    number: int
    visible: bool


def watch(
    path: Path,
    tracker: PersonTracker,
    crops: bool,
    first: int = 0,
    stop: int | None = None,
    face: tuple[float, float] | None = None,
) -> Iterator[tuple[Run, np.ndarray]]:
    """Yield every frame's masked crop or keypoints; zeros where nobody is in view."""
    nothing = np.zeros((skeleton.POINTS, 3), np.float32)
    if crops:
        nothing = np.zeros((CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)
    run, previous = Run(0, False), None
    for track, frames in _stretches(path, tracker, first, stop, face):
        if track is None:
            run = Run(run.number + run.visible, False)
            yield from repeat((run, nothing), frames)
        else:
            if previous is None or len(join_tracks([previous, track])) > 1:
                run = Run(run.number + 1, True)
            yield from zip(repeat(run), masked_crops(path, track) if crops else track.keypoints)
        previous = track


def _stretches(
    path: Path, tracker: PersonTracker, now: int, stop: int | None, face: tuple[float, float] | None
) -> Iterator[tuple[PersonTrack | None, int]]:
    while stop is None or now < stop:
        border = now - now % SEGMENT_FRAMES + SEGMENT_FRAMES
        frames, tracks = tracker.follow(path, now, min(border, stop or border))
        for track in _chosen(path, tracks, frames, face):
            if track.first > now:
                yield None, track.first - now
            yield track, track.stop - track.first
            now = track.stop
        if frames.stop > now:
            yield None, frames.stop - now
        if frames.stop < border:
            return
        now = border


def _chosen(
    path: Path, tracks: list[PersonTrack], frames: range, face: tuple[float, float] | None
) -> list[PersonTrack]:
    """The speaker where that is clear, and elsewhere the most prominent person."""
    audio = read_audio(path, frames.start, frames.stop) if len(tracks) > 1 else None
    spoken, unclear = speaking_parts(tracks, audio, frames.start, face)
    for first, stop, _ in unclear:
        present = [track for track in tracks if track.first < stop and first < track.stop]
        spoken += most_prominent([t.part(max(first, t.first), min(stop, t.stop)) for t in present])
    return sorted(spoken, key=lambda track: track.first)
