"""Tracking everyone through one shot, running each network only on the frames that need it."""

from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np

from jegal.keypoints import skeleton
from jegal.tracking.anatomy import head_size, heads_apart
from jegal.tracking.body_search import BodySearch, matches, search_views
from jegal.tracking.jaw import jaw_speed
from jegal.tracking.networks import Detection, Networks, Pose
from jegal.tracking.tflite import Region
from jegal.tracking.tracklets import Shot, Tracklet

SEARCH_FRAMES = 12  # between runs of the detectors
MAX_GAP_FRAMES = 12  # a longer drop-out ends a track
MAX_PEOPLE = 8  # tracked at once; each costs as much time as the first
_LIVENESS_FRAMES = 8  # between checks that a head is no photo
_PHOTO_MEMORY_FRAMES = 6 * SEARCH_FRAMES
_MIN_HEAD_PIXELS = 12


class ShotTracker:
    """Measures poses and hands on every `stride`-th frame and the last, and jaws on all.

    A face that is found is kept until the next `face_stride`-th frame.
    """

    def __init__(self, networks: Networks, hands: bool, stride: int, face_stride: int) -> None:
        self._networks, self._hands = networks, hands
        self._stride, self._face_stride = stride, face_stride

    def track(self, frames: Iterable[np.ndarray]) -> Shot:
        shot, previous = Shot(), None
        for now, (frame, upcoming) in enumerate(pairwise(chain(frames, [None]))):
            assert frame is not None
            shot.frames, shot.frame_size = now + 1, (frame.shape[1], frame.shape[0])
            if now == 0:
                views = search_views(*shot.frame_size)
                searches = [BodySearch(self._networks, view) for view in views]
            present = [t for t in shot.tracklets if now - t.last_seen <= MAX_GAP_FRAMES]
            if now % self._stride == 0 or now % SEARCH_FRAMES == 0 or upcoming is None:
                self._update_poses(present, frame, now)
            if now % SEARCH_FRAMES == 0:
                self._search(shot, present, searches, frame, now)
            for tracklet in present:
                self._update_details(tracklet, previous, frame, now)
            previous = frame
        return shot

    def _update_details(
        self, tracklet: Tracklet, previous: np.ndarray | None, frame: np.ndarray, now: int
    ) -> None:
        is_proven = tracklet.faces and tracklet.liveness.confirmed
        if tracklet.last_seen == now and now >= tracklet.next_liveness_check and not is_proven:
            tracklet.liveness.update(
                frame, Region.upright(tracklet.head_centre, 1.6 * tracklet.head_size)
            )
            tracklet.next_liveness_check = now + _LIVENESS_FRAMES
        if tracklet.liveness.frozen or now - tracklet.last_seen > self._stride:
            return
        if previous is not None:
            tracklet.jaw_speeds[now] = jaw_speed(previous, frame, tracklet.pose, tracklet.head_size)
        if now % self._face_stride and now - 1 in tracklet.faces:
            tracklet.faces[now] = tracklet.faces[now - 1]
        elif tracklet.last_seen == now or now - 1 in tracklet.faces:
            self._update_face(tracklet, frame, now)
        if tracklet.last_seen == now and self._hands:
            self._update_hands(tracklet, frame, now)

    def _update_poses(self, present: list[Tracklet], frame: np.ndarray, now: int) -> None:
        moves = []
        for tracklet in present:
            if tracklet.liveness.frozen:
                # Skip the pose network for a still photo, but keep its tracklet while detected.
                if now - max(tracklet.detected) <= _PHOTO_MEMORY_FRAMES:
                    tracklet.poses[now] = tracklet.pose
                continue
            tracklet.pose_attempts.append(now)
            if pose := self._networks.pose(frame, tracklet.region):
                moves.append((heads_apart(tracklet.pose, pose.points), tracklet, pose))
        # The network can slip onto a neighbour. The pose goes to whoever moved least.
        for moved, tracklet, pose in sorted(moves, key=lambda move: move[0]):
            others = [
                other for other in present if other is not tracklet and other.last_seen == now
            ]
            if moved < 1 and not any(heads_apart(o.pose, pose.points) < 0.5 for o in others):
                tracklet.record(now, pose.points)
                # Smooth the region, as its jitter would make the points jitter.
                old, new = tracklet.region, pose.region
                tracklet.region = Region((old.centre + new.centre) / 2, (old.up + new.up) / 2)

    def _search(
        self,
        shot: Shot,
        present: list[Tracklet],
        searches: list[BodySearch],
        frame: np.ndarray,
        now: int,
    ) -> None:
        """Start a tracklet for each new person, and add it to `present`."""
        # Small people are detected only in a closer view. Each search uses the next view.
        if now > 0:
            searches = [searches[now // SEARCH_FRAMES % len(searches)]]
        bodies = [body for search in searches for body in search.detect(frame, now, present)]
        faces = [face for s in searches for face in self._networks.find_faces(frame, s.view)]
        shot.faces[now] = [face.head for face in faces]
        for detection in bodies + faces:
            seen = [tracklet for tracklet in present if tracklet.last_seen == now]
            known = [tracklet for tracklet in seen if matches(tracklet.pose, detection)]
            for owner in known:
                owner.detected.add(now)
            if known or sum(not tracklet.liveness.frozen for tracklet in seen) >= MAX_PEOPLE:
                continue
            pose = self._new_pose(frame, detection, seen)
            if pose is None:
                continue
            lost = [tracklet for tracklet in present if tracklet.last_seen < now]
            tracklet = next((t for t in lost if heads_apart(t.pose, pose.points) < 1), None)
            if tracklet is None:
                tracklet = Tracklet(pose.region)
                present.append(tracklet)
                shot.tracklets.append(tracklet)
            tracklet.record(now, pose.points)
            tracklet.region = pose.region
            tracklet.detected.add(now)

    def _new_pose(
        self, frame: np.ndarray, detection: Detection, seen: list[Tracklet]
    ) -> Pose | None:
        """The detection's pose, if it has one that belongs to nobody `seen`."""
        region = detection.body
        for _ in range(2):  # the first pass refines the detector's region
            pose = self._networks.pose(frame, region)
            if pose is None or any(heads_apart(other.pose, pose.points) < 0.5 for other in seen):
                return None
            region = pose.region
        if pose and matches(pose.points, detection) and head_size(pose.points) >= _MIN_HEAD_PIXELS:
            return pose
        return None

    def _update_face(self, tracklet: Tracklet, frame: np.ndarray, now: int) -> None:
        centre, size = tracklet.head_centre, tracklet.head_size
        face = tracklet.faces.get(now - 1) or self._networks.face(
            frame, Region.upright(centre, 1.7 * size)
        )
        face = self._networks.face(frame, face.region) if face else None
        if face and np.linalg.norm(face.region.centre - centre) < 0.6 * size:
            tracklet.faces[now] = face

    def _update_hands(self, tracklet: Tracklet, frame: np.ndarray, now: int) -> None:
        """Even a still hand is measured with every pose, as GestSync reads its small movements."""
        wrists = tracklet.pose[skeleton.WRISTS]
        for side, wrist in enumerate(wrists):
            if wrist[2] < 0.1:
                continue
            hand = self._networks.hand(frame, tracklet.pose, side)
            if hand is not None:
                # Where hands touch, the network often returns the other one.
                distances = np.linalg.norm(wrists[:, :2] - hand[0, :2], axis=1)
                if distances.argmin() == side and distances[side] < tracklet.head_size:
                    tracklet.hands[side][now] = hand
