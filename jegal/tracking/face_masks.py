"""Hiding every face in a video, also of people who are in view too briefly to be tracked."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.anatomy import head_centre, head_size
from jegal.tracking.body_search import search_views
from jegal.tracking.networks import Networks
from jegal.tracking.opencv import cv2, single_threaded_opencv
from jegal.tracking.tflite import Region

# A mask stays for this long before and after its detection, as detectors miss a frame now and then.
_HOLD_FRAMES = 6
_HEAD_SHARE = 0.85  # a mask's half side, in sizes of the face
_STORED_HEAD_MARGIN = 1.15
_CROWD = 5  # possible faces in one view
_CROWD_BLUR = 1 / 16  # the side of the blurring box, as a share of the picture's shorter side


class _Heads(NamedTuple):
    places: list[np.ndarray]  # x, y and size
    in_crowd: bool


def without_faces(frames: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[np.ndarray]:
    """Blacken, in each frame, the tracked heads [N, 3] that come with it, and any detected."""
    networks = Networks(hands=False)
    waiting: deque[np.ndarray] = deque()
    heads: deque[_Heads] = deque(maxlen=2 * _HOLD_FRAMES + 1)
    for now, (frame, tracked) in enumerate(frames):
        heads.append(_heads(networks, frame, now, tracked))
        waiting.append(frame)
        if len(waiting) > _HOLD_FRAMES:
            yield _masked(waiting.popleft(), *heads)
    for frame in waiting:
        yield _masked(frame, *heads)


def still_without_faces(networks: Networks, frame: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Blacken the head of stored `keypoints` [K, 3], and any other that is detected.

    No neighbouring frame makes up for a miss here, so both detectors search every view.
    """
    views = search_views(frame.shape[1], frame.shape[0])
    heads = _detected(networks, frame, views, views)
    pose = keypoints[: skeleton.POSE_POINTS].copy()
    found = pose[:, 2] > 0
    if (head := pose[skeleton.HEAD][found[skeleton.HEAD]]).size:
        pose[~found] = head.mean(axis=0)  # the mouth is never stored, hence the larger size
        heads.places.append(np.append(head_centre(pose), _STORED_HEAD_MARGIN * head_size(pose)))
    return _masked(frame, heads)


def _heads(networks: Networks, frame: np.ndarray, now: int, tracked: np.ndarray) -> _Heads:
    """The closer views, for small people, alternate."""
    whole, *closer = views = search_views(frame.shape[1], frame.shape[0])
    for_bodies = [views[now // 2 % len(views)]] if now % 2 else []
    detected = _detected(networks, frame, [whole, closer[now % len(closer)]], for_bodies)
    detected.places.extend(tracked)
    return detected


@single_threaded_opencv()
def _detected(
    networks: Networks, frame: np.ndarray, for_faces: list[Region], for_bodies: list[Region]
) -> _Heads:
    found = [[face.head for face in networks.find_faces(frame, view)] for view in for_faces]
    # A crowd's faces are often out of focus, so there any likely one is hidden, at a hand's risk.
    in_crowd = False
    if any(len(boxes) > 1 for boxes in found):
        possible = [networks.possible_faces(frame, view) for view in for_faces]
        if in_crowd := any(len(boxes) >= _CROWD for boxes in possible):
            found += possible
    corners = (box.reshape(2, 2) for boxes in found for box in boxes)
    heads = [np.append((near + far) / 2, (far - near).max()) for near, far in corners]
    # The body detector also finds a head that is turned away, but its box takes in the hands.
    for body in (body for view in for_bodies for body in networks.find_bodies(frame, view)):
        pose = networks.pose(frame, body.body)
        if pose is not None:
            heads.append(np.append(head_centre(pose.points), head_size(pose.points)))
    return _Heads(heads, in_crowd)


def _masked(frame: np.ndarray, *nearby: _Heads) -> np.ndarray:
    """A picture of a crowd is blurred as well, because some of its faces are always missed."""
    side = max(1, round(_CROWD_BLUR * min(frame.shape[:2])))
    in_crowd = any(each.in_crowd for each in nearby)
    masked = cv2.blur(frame, (side, side)) if in_crowd else frame.copy()
    heads = np.reshape([place for each in nearby for place in each.places], (-1, 3))
    reach = _HEAD_SHARE * heads[:, 2:]
    boxes = np.hstack([heads[:, :2] - reach, heads[:, :2] + reach + 1]).astype(int).clip(0)
    for left, top, right, bottom in boxes:
        masked[top:bottom, left:right] = 0
    return masked
