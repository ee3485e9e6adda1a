"""The body detector is slow, so it searches a view again only if somebody new may be in it."""

import numpy as np

from jegal.tracking.anatomy import head_centre, person_box
from jegal.tracking.networks import Detection, Networks
from jegal.tracking.tflite import Region
from jegal.tracking.tracklets import Tracklet

_THUMBNAIL_PIXELS = 48
_MIN_CHANGE_LEVELS = 16
_MIN_CHANGED_CELLS = 10


class BodySearch:
    """Searches one view throughout one shot."""

    def __init__(self, networks: Networks, view: Region) -> None:
        self.view, self._networks = view, networks
        self._found: list[Detection] = []
        self._people: list[Tracklet] | None = None  # at the last search, as is the background
        self._background = np.zeros((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS), np.float32)

    def detect(self, frame: np.ndarray, now: int, present: list[Tracklet]) -> list[Detection]:
        moving = [tracklet for tracklet in present if not tracklet.liveness.frozen]
        # Anyone else needs further detections to pass for a person, or to be found again.
        settled = [t for t in moving if t.last_seen == now and t.faces and t.liveness.alive]
        background = _without_people(frame, settled)
        if moving == settled == self._people:
            changed = np.abs(background - self._background) > _MIN_CHANGE_LEVELS
            if changed.sum() < _MIN_CHANGED_CELLS:
                # A photo is still detected. What was rejected before need not be tried again.
                return [body for body in self._found if any(matches(t.pose, body) for t in present)]
        self._found = self._networks.find_bodies(frame, self.view)
        self._people, self._background = settled, background
        return self._found


def _without_people(frame: np.ndarray, people: list[Tracklet]) -> np.ndarray:
    """A grey thumbnail, with NaN in each person's box."""
    size = frame.shape[1], frame.shape[0]
    square = Region.upright((max(size) / 2, max(size) / 2), max(size))
    thumbnail = square.grey(frame, _THUMBNAIL_PIXELS).astype(np.float32)
    scale = _THUMBNAIL_PIXELS / max(size)
    thumbnail[round(size[1] * scale) :] = thumbnail[:, round(size[0] * scale) :] = np.nan
    for person in people:
        left, top, right, bottom = (person_box(person.pose[None], size)[0] * scale).astype(int)
        thumbnail[top : bottom + 1, left : right + 1] = np.nan
    return thumbnail


def search_views(width: int, height: int) -> list[Region]:
    """The whole frame, then a square at each end of its longer side."""
    side = max(min(width, height), 0.55 * max(width, height))
    inset = np.minimum(side, [width, height]) / 2
    whole = Region.upright((width / 2, height / 2), max(width, height))
    return [whole, Region.upright(inset, side), Region.upright([width, height] - inset, side)]


def matches(pose: np.ndarray, detection: Detection) -> bool:
    centre = head_centre(pose)
    return bool((detection.head[:2] <= centre).all() and (centre <= detection.head[2:]).all())
