"""From person tracks to everyone's cues, and leaving the head out of them."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from jegal.diarisation import cues
from jegal.errors import JegalError
from jegal.inference.synchrony import Synchrony, agreement
from jegal.keypoints import skeleton
from jegal.keypoints.activity import gesture_speed
from jegal.keypoints.layouts import is_named
from jegal.media.clock import FRAME_RATE
from jegal.recordings.tracks import PersonTrack

_SLOW_FRAMES = 4 * FRAME_RATE + 1


def without_head(track: PersonTrack, name: str) -> PersonTrack:
    """The track with no jaw and no point of the head. Its crops' mask does not follow the chin."""
    if track.layout is None or not is_named(track.layout):
        raise JegalError(
            f"the values in {name} have no names, so --evidence gestures cannot leave out the "
            "head's: give keypoints with a --layout, or leave out --evidence"
        )
    motion, crops = track.motion.copy(), track.crops
    motion[:, skeleton.HEAD] = 0
    steady = (lambda frames, _: crops(frames, True)) if crops else None
    return replace(track, motion=motion, video=None, crops=steady)


def measure_cues(
    synchrony: Synchrony,
    tracks: list[PersonTrack],
    people: list[str],
    heard: range,
    sound: np.ndarray,
    mel: np.ndarray,
    voiced: np.ndarray,
) -> cues.Cues:
    """`sound` is the model's vectors. It, `mel` and `voiced` start with `heard`."""
    found = cues.Cues.empty(len(heard), len(people))
    loudness, openness = cues.loudness(mel), cues.openness(mel)
    # What changes slowly is the voice, which can suit a person's pose by chance for a whole turn.
    sound = sound - uniform_filter1d(sound, _SLOW_FRAMES, axis=0)
    for track in tracks:
        frames = track.within(heard)
        first, own = frames.start - heard.start, track.rows(frames)
        cells = slice(first, first + len(frames)), people.index(track.person)
        found.present[cells], found.hands_show[cells] = True, track.hands_in_view()[own]
        if track.video:
            speeds = track.video.jaw_speeds[own]
            shows = uniform_filter1d(track.video.face_found[own].astype(float), FRAME_RATE) > 0.5
            found.face_shows[cells], found.jaw_rests[cells] = shows, cues.jaw_rests(speeds) * shows
            found.jaw[cells] = cues.jaw_agreement(speeds, openness, first)
        counted = voiced[cells[0]] & found.hands_show[cells]
        if not counted.any():
            continue
        scores = agreement(
            synchrony.encode_track(track, frames), sound, [0, *cues.FAR_SHIFTS], first
        )
        found.gestures[cells] = cues.gesture_agreement(scores[:, 0], scores[:, 1:], counted)
        if track.layout and is_named(track.layout):
            points = track.motion[own]
            found.beats[cells] = cues.beat_agreement(points, track.layout, loudness, first, counted)
            found.arms_rest[cells] = cues.arms_rest(gesture_speed(points, track.layout)) * counted
    return found
