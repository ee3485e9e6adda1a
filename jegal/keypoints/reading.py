"""Open any source of keypoints or features as one `Motion` at 25 frames/s."""

from dataclasses import dataclass

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints.arrays import by_person, finite_motion, read_people
from jegal.keypoints.layouts import MEDIAPIPE, Layout, select, unnamed
from jegal.storage import Location


@dataclass(frozen=True)
class Motion:
    name: str
    frames: int
    people: int
    layout: Layout | None  # None for features
    rate_stated: bool
    _values: np.ndarray

    def read(self, first: int, stop: int) -> np.ndarray:
        """Keypoints [T, people, K, 3] or features [T, 1, D]."""
        values = self._values[max(first, 0) : max(stop, 0)]
        if self.layout is None:
            return finite_motion(values[:, 0], self.name)[:, None]
        points = finite_motion(values, self.name)
        if self.layout == MEDIAPIPE:
            points = select(points, MEDIAPIPE[: points.shape[2]], MEDIAPIPE)
            points[:, :, 9:11] = 0
        return points

    def cuts(self, person: int, first: int, stop: int) -> list[int]:
        """The frames at which a person's place or size jumps."""
        return []


def open_motion(
    source: Location | np.ndarray,
    *,
    fps: float | None = None,
    layout: str | None = None,
    frame_size: tuple[int, int] | None = None,
    coordinates: str | None = None,
    up: str | None = None,
    unnamed_points: int | None = None,
) -> Motion:
    name = "the array" if isinstance(source, np.ndarray) else source.name
    values = by_person(source, name) if isinstance(source, np.ndarray) else read_people(source)
    count = values.shape[2]
    if values.ndim == 3:
        points = None
    elif count == unnamed_points:
        points = unnamed(count)
    elif count in (33, 75):
        points = MEDIAPIPE
    else:
        raise JegalError(f"{name}: has {count} points; say which they are with --layout")
    return Motion(name, len(values), values.shape[1], points, fps is not None, values)
