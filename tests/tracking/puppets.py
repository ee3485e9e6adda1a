"""Drawn people, and stand-ins for the networks that find them by colour.

A puppet is a square head in its own pure colour, with a grey face inside that changes if it lives.
"""

from collections import Counter

import cv2
import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.framing import MAX_OTHER_FACES, plan_framing
from jegal.tracking.networks import Detection, Face, Pose
from jegal.tracking.tflite import Region
from jegal.tracking.track import VideoTrack
from tests.media.recordings import write

SIZE = (256, 144)
HEAD = 24  # pixels
RED, GREEN, BLUE = range(3)


def pose_at(x, y, head=HEAD):
    """An upright person [33, 3] whose nose is at (x, y) and whose legs are not seen."""
    pairs = np.array([1, -1])[:, None]
    offsets = np.zeros((skeleton.POSE_POINTS, 2))
    offsets[1:7] = (0, -0.15)
    for rows, across, down in [
        (skeleton.EARS, 0.4, 0),
        (skeleton.MOUTH, 0.1, 0.22),
        (skeleton.SHOULDERS, 0.8, 1),
        (skeleton.ELBOWS, 1, 2),
        *((slice(row, row + 2), 0.6, 2.6) for row in range(15, 23, 2)),
        (skeleton.HIPS, 0.5, 3.3),
        *((slice(row, row + 2), 0.5, 4) for row in range(25, 33, 2)),
    ]:
        offsets[rows] = pairs * (across, 0) + (0, down)
    return np.column_stack([offsets * head + (x, y), np.arange(33) < 25])


def track_at(x, first, stop, jaw_speeds=None, head=HEAD, face_found=True):
    frames = stop - first
    pose = np.tile(pose_at(x, 30, head), (frames, 1, 1))
    chins = np.full(frames, 30 + head / 2)
    return VideoTrack(
        first=first,
        stop=stop,
        keypoints=np.hstack([pose, np.zeros((frames, 42, 3))]).astype(np.float32),
        heads=np.tile([x, 30, head], (frames, 1)),
        framing=plan_framing(pose, chins, np.zeros((frames, MAX_OTHER_FACES, 4)), SIZE),
        jaw_speeds=np.zeros(frames) if jaw_speeds is None else jaw_speeds,
        face_found=np.full(frames, face_found),
        frame_size=SIZE,
    )


def puppet_frame(*puppets, backdrop=70):
    """A frame with `puppets` (colour, x, y, expression). The same expression looks the same."""
    frame = np.full((SIZE[1], SIZE[0], 3), backdrop, np.uint8)
    for colour, x, y, expression in puppets:
        head = frame[y - HEAD // 2 : y + HEAD // 2, x - HEAD // 2 : x + HEAD // 2]
        head[:] = 255 * np.eye(3)[colour]
        features = np.random.default_rng(expression).integers(0, 256, (4, 4, 1))
        head[4:-4, 4:-4] = features.repeat(4, 0).repeat(4, 1)
    return frame


def film(path, frames):
    return write(path, ((index / 25, frame) for index, frame in enumerate(frames)))


class ColourNetworks:
    """Blue puppets wear masks, so no face is found on them."""

    def __init__(self, hands):
        self.calls = Counter()

    def find_bodies(self, frame, view):
        self.calls["find_bodies"] += 1
        return [
            Detection(np.r_[centre - HEAD / 2, centre + HEAD / 2], Region.upright(centre, HEAD))
            for centre in _heads(frame, (RED, GREEN, BLUE))
        ]

    def find_faces(self, frame, view):
        return []

    def pose(self, frame, region):
        self.calls["pose"] += 1
        centre = _head_near(frame, region, (RED, GREEN, BLUE))
        return None if centre is None else Pose(pose_at(*centre), Region.upright(centre, HEAD))

    def face(self, frame, region):
        centre = _head_near(frame, region, (RED, GREEN))
        return None if centre is None else Face(centre[1] + HEAD / 2, Region.upright(centre, HEAD))

    def hand(self, frame, pose, side):
        self.calls["hand"] += 1
        wrist = pose[skeleton.WRISTS][side]
        return np.tile(wrist, (skeleton.HAND_POINTS, 1)) if wrist[1] < len(frame) else None


def _heads(frame, colours):
    for colour in colours:
        pure = np.eye(3)[colour]
        x, y, width, height = cv2.boundingRect(cv2.inRange(frame, 170 * pure, 90 + 165 * pure))
        if width:
            yield np.array([x + width / 2, y + height / 2])


def _head_near(frame, region, colours):
    near = (c for c in _heads(frame, colours) if np.linalg.norm(c - region.centre) < HEAD)
    return next(near, None)
