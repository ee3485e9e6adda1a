"""What is measured in one shot, before the frames between measurements are filled in."""

from dataclasses import dataclass, field

import numpy as np

from jegal.tracking.anatomy import head_centre, head_size, tilt_degrees
from jegal.tracking.liveness import Liveness
from jegal.tracking.networks import Face
from jegal.tracking.tflite import Region

_MIN_FOUND_SHARE = 0.7
_LONG_TRACKLET_FRAMES = 48
_MAX_TILT_DEGREES = 60
_SYLLABLE_SPEED = 0.004  # of the jaw, in head sizes a frame
_MIN_JAW_REVERSALS = 8  # about a second of speech


@dataclass(eq=False)
class Tracklet:
    """What was measured of one person, or photo of one, by frame of the shot."""

    region: Region
    poses: dict[int, np.ndarray] = field(default_factory=dict)
    hands: list[dict[int, np.ndarray]] = field(default_factory=lambda: [{}, {}])
    faces: dict[int, Face] = field(default_factory=dict)
    jaw_speeds: dict[int, float] = field(default_factory=dict)
    liveness: Liveness = field(default_factory=Liveness)
    pose_attempts: list[int] = field(default_factory=list)  # frames on which the pose network ran
    detected: set[int] = field(default_factory=set)  # frames on which a detector found it
    next_liveness_check: int = 0
    head_centre: np.ndarray = field(init=False)  # of the latest pose, as is the size
    head_size: float = field(init=False)

    def record(self, now: int, pose: np.ndarray) -> None:
        self.poses[now] = pose
        self.head_centre, self.head_size = head_centre(pose), float(head_size(pose))

    @property
    def is_person(self) -> bool:
        """The pose network also fits microphones and folds of cloth, so a pose is not enough."""
        found = [now in self.poses for now in self.pose_attempts if now <= self.last_seen]
        frames = self.last_seen + 1 - self.first_seen
        if sum(found) < _MIN_FOUND_SHARE * len(found):
            return False
        if self._has_spoken:
            return True
        if len(self.faces) > frames / 2:
            return self.liveness.alive
        unbroken = all(found) and frames >= _LONG_TRACKLET_FRAMES
        detected = len(self.detected) >= (2 if self.faces or unbroken else 3)
        # A hand in front of an object makes it change for a while, but not throughout.
        return detected and (self.liveness.alive if self.faces else self.liveness.mostly_deforming)

    @property
    def _has_spoken(self) -> bool:
        """For someone who keeps still but for a short turn. A photo's jaw never goes to and fro."""
        speeds = np.array([speed for now, speed in self.jaw_speeds.items() if now in self.faces])
        drops = speeds[np.abs(speeds) >= _SYLLABLE_SPEED] > 0
        reversals = int(np.count_nonzero(np.diff(drops)))
        return self.liveness.stirred and reversals >= _MIN_JAW_REVERSALS

    @property
    def tilt_degrees(self) -> float:
        """The median, so that bending down for a moment does not count."""
        return float(np.median(tilt_degrees(np.stack(list(self.poses.values())))))

    @property
    def is_upright(self) -> bool:
        return self.tilt_degrees <= _MAX_TILT_DEGREES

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
    tracklets: list[Tracklet] = field(default_factory=list)
    faces: dict[int, list[np.ndarray]] = field(default_factory=dict)  # boxes, at each search

    def people(self) -> list[Tracklet]:
        """The tracklets of upright people. A faceless one under half their size is clutter."""
        people = [each for each in self.tracklets if each.is_person and each.is_upright]

        def is_much_smaller(tracklet: Tracklet) -> bool:
            return any(
                other.head_size > 2 * tracklet.head_size and tracklet.first_seen in other.poses
                for other in people
            )

        return [tracklet for tracklet in people if tracklet.faces or not is_much_smaller(tracklet)]
