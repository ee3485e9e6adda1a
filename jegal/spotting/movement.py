"""Where a person gestures, as far as that is known without a model."""

from typing import NamedTuple

import numpy as np

from jegal.annotation.phases import find_gestures
from jegal.annotation.wrists import POINTS_READ, Wrists
from jegal.keypoints.layouts import MEDIAPIPE, is_named, select
from jegal.recordings.speakers import Turn
from jegal.recordings.tracks import PersonTrack


class Movement(NamedTuple):
    """One row for each frame."""

    seen: np.ndarray  # bool: whether a hand can be followed
    active: np.ndarray  # bool: false where the hands are known to rest
    # [T, 3]: the start, end and apex of the frame's gesture, counted from that frame. Zeros if
    # there is none, or if the track has no wrists in which to find one.
    gesture: np.ndarray

    @classmethod
    def unknown(cls, frames: int) -> "Movement":
        return cls(np.ones(frames, bool), np.ones(frames, bool), np.zeros((frames, 3), int))

    @classmethod
    def of(cls, track: PersonTrack, min_activity: float) -> "Movement":
        """The gestures of `jegal annotate`. Unnamed points show only long rests, features none."""
        gesture = np.zeros((len(track.motion), 3), int)
        if track.layout is None or not is_named(track.layout):
            return cls(track.hands_in_view(), ~track.idle(min_activity), gesture)
        wrists = Wrists.of(select(track.motion, track.layout, MEDIAPIPE[:POINTS_READ]), track.first)
        for phases in find_gestures(wrists):
            frames = phases.frames
            edges = np.array([frames.start, frames.stop, phases.apex])
            gesture[track.rows(frames)] = edges - np.array(frames)[:, None]
        return cls(np.any(wrists.seen, axis=1), np.any(gesture, axis=1), gesture)

    @classmethod
    def of_turns(cls, turns: list[Turn], frames: range, min_activity: float) -> "Movement":
        """For `frames` of the file, of whoever's turn it is."""
        whole = cls(*(np.zeros_like(each) for each in cls.unknown(len(frames))))
        for track, turn in turns:
            own = cls.of(track, min_activity).take(track.rows(turn))
            for target, values in zip(whole, own, strict=True):
                target[turn.start - frames.start : turn.stop - frames.start] = values
        return whole

    def take(self, rows: slice | np.ndarray) -> "Movement":
        return Movement(*(each[rows] for each in self))
