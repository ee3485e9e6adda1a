"""The body detector is slow, so it searches a view again only if somebody new may be in it."""

import numpy as np

from jegal.tracking.anatomy import head_centre, person_box
from jegal.tracking.networks import Detection, Networks
from jegal.tracking.tflite import Region
from jegal.tracking.tracklets import Tracklet

_THUMBNAIL_PIXELS = 48
_MIN_CHANGE_LEVELS = 16
_MIN_CHANGED_SHARE = 0.01


class BodySearch:
    """Searches one view throughout one shot."""

    def __init__(self, networks: Networks, view: Region) -> None:
        self.view, self._networks = view, networks
        self._found: list[Detection] = []
        self._background: np.ndarray | None = None  # as it was when they were found

    def detect(self, frame: np.ndarray, now: int, present: list[Tracklet]) -> list[Detection]:
        moving = [tracklet for tracklet in present if not tracklet.liveness.frozen]
        # Anyone else needs further detections to pass for a person, or to be found again.
        settled = [t for t in moving if t.last_seen == now and t.faces and t.liveness.alive]
        background = self._without_people(frame, settled)
        if len(settled) == len(moving) and self._background is not None:
            changed = np.abs(background - self._background) > _MIN_CHANGE_LEVELS
            if changed.mean() < _MIN_CHANGED_SHARE:
                # A photo is still detected. What was rejected before need not be tried again.
                return [body for body in self._found if any(matches(t.pose, body) for t in present)]
        self._found, self._background = self._networks.find_bodies(frame, self.view), background
        return self._found

    def _without_people(self, frame: np.ndarray, people: list[Tracklet]) -> np.ndarray:
        """A grey thumbnail of the view, with NaN in each person's box."""
        thumbnail = self.view.grey(frame, _THUMBNAIL_PIXELS).astype(np.float32)
        to_frame = self.view.to_frame(_THUMBNAIL_PIXELS)
        for person in people:
            corners = person_box(person.pose[None], (frame.shape[1], frame.shape[0])).reshape(2, 2)
            cells = ((corners - to_frame[:, 2]) / to_frame[0, 0]).clip(min=0).astype(int)
            (left, top), (right, bottom) = cells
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
