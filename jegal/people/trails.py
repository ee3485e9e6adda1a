"""What is measured in one shot, before the frames between measurements are filled in."""

from dataclasses import dataclass, field

import numpy as np

from jegal.people.anatomy import head_centre, head_size
from jegal.people.networks import Face
from jegal.people.stills import LifeSigns
from jegal.people.tflite import Region

_MIN_FOUND_SHARE = 0.7
_CONVINCING_FRAMES = 48


@dataclass
class Trail:
    """What was measured of one person, or picture of one, by frame of the shot."""

    region: Region
    poses: dict[int, np.ndarray] = field(default_factory=dict)
    hands: tuple[dict[int, np.ndarray], dict[int, np.ndarray]] = field(
        default_factory=lambda: ({}, {})
    )
    faces: dict[int, Face] = field(default_factory=dict)
    jaw_speeds: dict[int, float] = field(default_factory=dict)
    life: LifeSigns = field(default_factory=LifeSigns)
    sought: list[int] = field(default_factory=list)  # when the pose network was asked
    sighted: set[int] = field(default_factory=set)  # when a detector agreed
    next_watch: int = 0
    head_centre: np.ndarray = field(init=False)  # of the latest pose, as is the size
    head_size: float = field(init=False)

    def record(self, now: int, pose: np.ndarray) -> None:
        self.poses[now] = pose
        self.head_centre, self.head_size = head_centre(pose), float(head_size(pose))

    @property
    def is_person(self) -> bool:
        """Folds of cloth can pass for a body, but only in fits, and seldom for a detector too."""
        found = [now in self.poses for now in self.sought if now <= self.last_seen]
        steady = sum(found) >= _MIN_FOUND_SHARE * len(found)
        unbroken = all(found) and self.last_seen - self.first_seen >= _CONVINCING_FRAMES
        sightings_needed = 2 if self.faces or unbroken else 3
        return steady and len(self.sighted) >= sightings_needed and self.life.alive

    @property
    def first_seen(self) -> int:
        return next(iter(self.poses))

    @property
    def last_seen(self) -> int:
        return next(reversed(self.poses))

    @property
    def pose(self) -> np.ndarray:
        return self.poses[self.last_seen]


@dataclass
class Shot:
    frames: int = 0
    frame_size: tuple[int, int] = (0, 0)  # width, height
    trails: list[Trail] = field(default_factory=list)
    faces: dict[int, list[np.ndarray]] = field(default_factory=dict)  # boxes, at each search
