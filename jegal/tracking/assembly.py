"""Filling in the frames between a shot's measurements, to make tracks."""

import numpy as np
import scipy  # so that scipy.interpolate, which is slow to import, waits until it is used

from jegal.keypoints import skeleton
from jegal.tracking.anatomy import chin_row, head_box, head_centre, head_size
from jegal.tracking.framing import MAX_OTHER_FACES, plan_framing
from jegal.tracking.shot_tracker import SEARCH_FRAMES
from jegal.tracking.track import VideoTrack
from jegal.tracking.tracklets import Shot, Tracklet

_MAX_HAND_GAP_FRAMES = 4  # a hand changes shape too fast to bridge more
_FACE_MEMORY_FRAMES = 3 * SEARCH_FRAMES  # until the view that found a face is searched again
_FACE_MARGIN = 0.2


def assemble(shot: Shot, tracklet: Tracklet, shot_first: int) -> VideoTrack:
    """The track of a tracklet of `shot`, which starts at frame `shot_first` of the file."""
    frames = np.arange(tracklet.first_seen, tracklet.last_seen + 1)
    pose = _interpolated(tracklet.poses, frames)
    hands = [_hand(measured, frames) for measured in tracklet.hands]
    keypoints = np.hstack([pose, *hands]).astype(np.float32)
    # The networks also guess at what is out of the picture. The mouth would give the speech away.
    outside = ((keypoints[..., :2] < 0) | (keypoints[..., :2] > shot.frame_size)).any(axis=2)
    keypoints[outside] = keypoints[:, skeleton.MOUTH] = 0
    # In a close-up, the pose network takes a collar for hands. Trust them less with no elbow.
    for side, elbow in enumerate(keypoints[:, skeleton.ELBOWS, 2].T):
        forearm = slice(skeleton.WRISTS.start + side, skeleton.ARMS.stop, 2)
        keypoints[elbow < skeleton.VISIBLE, forearm, 2] **= 2
    others = _other_faces(shot, tracklet, frames)
    return VideoTrack(
        first=shot_first + tracklet.first_seen,
        stop=shot_first + tracklet.last_seen + 1,
        keypoints=keypoints,
        heads=np.column_stack([head_centre(pose), head_size(pose)]),
        framing=plan_framing(pose, chins(tracklet), others, shot.frame_size),
        jaw_speeds=np.array([tracklet.jaw_speeds.get(frame, 0.0) for frame in frames.tolist()]),
        face_found=np.isin(frames, list(tracklet.faces)),
        frame_size=shot.frame_size,
    )


def chins(tracklet: Tracklet) -> np.ndarray:
    """The row where the face ends, on every frame. Without a face, the pose gives it."""
    frames = np.arange(tracklet.first_seen, tracklet.last_seen + 1)
    pose = _interpolated(tracklet.poses, frames)
    found = np.array(
        [tracklet.faces[n].chin if n in tracklet.faces else np.nan for n in frames.tolist()]
    )
    plausible = found > pose[:, skeleton.MOUTH, 1].max(axis=1)
    return np.where(plausible, found, chin_row(pose))


def _interpolated(measured: dict[int, np.ndarray], frames: np.ndarray) -> np.ndarray:
    """A smooth curve through the measurements that never overshoots them."""
    values = np.stack(list(measured.values()))
    if len(values) == 1:
        return values.repeat(len(frames), axis=0)
    return scipy.interpolate.PchipInterpolator(list(measured), values)(frames)


def _hand(measured: dict[int, np.ndarray], frames: np.ndarray) -> np.ndarray:
    hand = np.zeros((len(frames), skeleton.HAND_POINTS, 3))
    times = np.array(list(measured), int)
    for run in np.split(times, np.flatnonzero(np.diff(times) > _MAX_HAND_GAP_FRAMES) + 1):
        if len(run):
            span = np.arange(run[0], run[-1] + 1)
            hand[span - frames[0]] = _interpolated({time: measured[time] for time in run}, span)
    return hand


def _other_faces(shot: Shot, own: Tracklet, frames: np.ndarray) -> np.ndarray:
    """The largest boxes [T, MAX_OTHER_FACES, 4] over faces of other people and in photos."""
    boxes: list[list[np.ndarray]] = [[] for _ in frames]
    for tracklet in shot.tracklets:
        if tracklet is not own and (tracklet.is_person or tracklet.faces):
            shared = frames[(frames >= tracklet.first_seen) & (frames <= tracklet.last_seen)]
            for frame, box in zip(
                shared, head_box(_interpolated(tracklet.poses, shared)), strict=True
            ):
                boxes[frame - frames[0]].append(box)
    for time in sorted(shot.faces.keys() & frames.tolist()):
        for face in shot.faces[time]:
            # A tracked face has its box from the loop above, or is under this person's mask.
            tracked = any(_covers(tracklet, time, face) for tracklet in shot.tracklets)
            if not tracked and not _holds_hand(own, time, face):
                padded = face + _FACE_MARGIN * (face[2] - face[0]) * np.array([-1, -1, 1, 1])
                for row in np.flatnonzero(np.abs(frames - time) <= _FACE_MEMORY_FRAMES).tolist():
                    boxes[row].append(padded)
    table = np.zeros((len(frames), MAX_OTHER_FACES, 4), np.float32)
    for row, found in enumerate(boxes):
        largest = sorted(found, key=lambda box: box[0] - box[2])[:MAX_OTHER_FACES]
        table[row, : len(largest)] = np.reshape(largest, (-1, 4))
    return table


def _holds_hand(tracklet: Tracklet, time: int, face: np.ndarray) -> bool:
    """A fist can pass for a face, and blackening it would hide the gesture."""
    if time not in tracklet.poses:
        return False
    hands = tracklet.poses[time][skeleton.WRISTS.start : skeleton.ARMS.stop, :2]
    return bool(((face[:2] <= hands) & (hands <= face[2:])).all(axis=1).any())


def _covers(tracklet: Tracklet, time: int, face: np.ndarray) -> bool:
    if time not in tracklet.poses or not (tracklet.is_person or tracklet.faces):
        return False
    box, centre = head_box(tracklet.poses[time]), (face[:2] + face[2:]) / 2
    return bool((box[:2] <= centre).all() and (centre <= box[2:]).all())
