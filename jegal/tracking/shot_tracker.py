"""Following everyone through the frames of one shot, running each network only when it is due."""

from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.anatomy import head_centre, head_size, heads_apart
from jegal.tracking.jaw import jaw_speed
from jegal.tracking.networks import Networks, Pose, Sighting
from jegal.tracking.tflite import Region
from jegal.tracking.tracklets import Shot, Trail

SEARCH_FRAMES = 12  # between searches for new people
MAX_GAP_FRAMES = 12  # a longer drop-out ends a track
MAX_PEOPLE = 8  # followed at once; each costs as much time as the first
_WATCH_FRAMES = 8  # between looks for signs of life
_PICTURE_MEMORY_FRAMES = 6 * SEARCH_FRAMES
_MIN_HEAD_PIXELS = 12


class ShotFollower:
    """Measures poses and hands on every `stride`-th frame and the last, and faces on all."""

    def __init__(self, networks: Networks, hands: bool, stride: int) -> None:
        self._networks, self._hands, self._stride = networks, hands, stride

    def follow(self, frames: Iterable[np.ndarray]) -> Shot:
        shot, previous = Shot(), None
        for now, (frame, upcoming) in enumerate(pairwise(chain(frames, [None]))):
            assert frame is not None
            shot.frames, shot.frame_size = now + 1, (frame.shape[1], frame.shape[0])
            present = [trail for trail in shot.trails if now - trail.last_seen <= MAX_GAP_FRAMES]
            if now % self._stride == 0 or now % SEARCH_FRAMES == 0 or upcoming is None:
                self._update_poses(present, frame, now)
            if now % SEARCH_FRAMES == 0:
                self._search(shot, present, frame, now)
            for trail in present:
                self._look_closer(trail, previous, frame, now)
            previous = frame
        return shot

    def _look_closer(
        self, trail: Trail, previous: np.ndarray | None, frame: np.ndarray, now: int
    ) -> None:
        if trail.last_seen == now and now >= trail.next_watch:
            trail.life.watch(frame, Region.upright(trail.head_centre, 1.6 * trail.head_size))
            trail.next_watch = now + _WATCH_FRAMES
        if trail.life.frozen or now - trail.last_seen > self._stride:
            return
        if previous is not None:
            trail.jaw_speeds[now] = jaw_speed(previous, frame, trail.pose, trail.head_size)
        if trail.last_seen == now or now - 1 in trail.faces:
            self._update_face(trail, frame, now)
        if trail.last_seen == now and self._hands:
            self._update_hands(trail, frame, now)

    def _update_poses(self, present: list[Trail], frame: np.ndarray, now: int) -> None:
        moves = []
        for trail in present:
            if trail.life.frozen:
                # A picture costs no network, and is remembered for as long as it is sighted.
                if now - max(trail.sighted) <= _PICTURE_MEMORY_FRAMES:
                    trail.poses[now] = trail.pose
                continue
            trail.sought.append(now)
            if pose := self._networks.pose(frame, trail.region):
                moves.append((heads_apart(trail.pose, pose.points), trail, pose))
        # The network can slip onto a neighbour. Whoever moved least has the better claim.
        for moved, trail, pose in sorted(moves, key=lambda move: move[0]):
            rivals = [other for other in present if other is not trail and other.last_seen == now]
            if moved < 1 and not any(heads_apart(o.pose, pose.points) < 0.5 for o in rivals):
                trail.record(now, pose.points)
                # A region that shakes makes the points shake.
                old, new = trail.region, pose.region
                trail.region = Region((old.centre + new.centre) / 2, (old.up + new.up) / 2)

    def _search(self, shot: Shot, present: list[Trail], frame: np.ndarray, now: int) -> None:
        """Start a trail for each new person, and add it to `present`."""
        # Small people show only in a closer view, so the views take turns.
        views = search_views(*shot.frame_size)
        if now > 0:
            views = [views[now // SEARCH_FRAMES % len(views)]]
        bodies = [body for view in views for body in self._networks.find_bodies(frame, view)]
        faces = [face for view in views for face in self._networks.find_faces(frame, view)]
        shot.faces[now] = [face.head for face in faces]
        for sighting in bodies + faces:
            seen = [trail for trail in present if trail.last_seen == now]
            known = [trail for trail in seen if _is_at(trail.pose, sighting)]
            for owner in known:
                owner.sighted.add(now)
            if known or sum(not trail.life.frozen for trail in seen) >= MAX_PEOPLE:
                continue
            pose = self._confirm(frame, sighting)
            if pose is None or any(heads_apart(trail.pose, pose.points) < 0.5 for trail in seen):
                continue
            lost = [trail for trail in present if trail.last_seen < now]
            trail = next((t for t in lost if heads_apart(t.pose, pose.points) < 1), None)
            if trail is None:
                trail = Trail(pose.region)
                present.append(trail)
                shot.trails.append(trail)
            trail.record(now, pose.points)
            trail.region = pose.region
            trail.sighted.add(now)

    def _confirm(self, frame: np.ndarray, sighting: Sighting) -> Pose | None:
        """A detector's region is rough, so the pose is found twice, the second time in its own."""
        rough = self._networks.pose(frame, sighting.body)
        pose = self._networks.pose(frame, rough.region) if rough else None
        if pose and _is_at(pose.points, sighting) and head_size(pose.points) >= _MIN_HEAD_PIXELS:
            return pose
        return None

    def _update_face(self, trail: Trail, frame: np.ndarray, now: int) -> None:
        centre, size = trail.head_centre, trail.head_size
        face = trail.faces.get(now - 1) or self._networks.face(
            frame, Region.upright(centre, 1.7 * size)
        )
        face = self._networks.face(frame, face.region) if face else None
        if face and np.linalg.norm(face.region.centre - centre) < 0.6 * size:
            trail.faces[now] = face

    def _update_hands(self, trail: Trail, frame: np.ndarray, now: int) -> None:
        wrists = trail.pose[skeleton.WRISTS]
        for side, wrist in enumerate(wrists):
            if wrist[2] < 0.1:
                continue
            hand = self._networks.hand(frame, trail.pose, side)
            if hand is not None:
                # Where hands touch, the network often returns the other one.
                distances = np.linalg.norm(wrists[:, :2] - hand[0, :2], axis=1)
                if distances.argmin() == side and distances[side] < trail.head_size:
                    trail.hands[side][now] = hand


def search_views(width: int, height: int) -> list[Region]:
    """The whole frame, then a square at each end of its longer side."""
    side = max(min(width, height), 0.55 * max(width, height))
    inset = np.minimum(side, [width, height]) / 2
    whole = Region.upright((width / 2, height / 2), max(width, height))
    return [whole, Region.upright(inset, side), Region.upright([width, height] - inset, side)]


def _is_at(pose: np.ndarray, sighting: Sighting) -> bool:
    centre = head_centre(pose)
    return bool((sighting.head[:2] <= centre).all() and (centre <= sighting.head[2:]).all())
