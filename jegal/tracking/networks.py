"""MediaPipe's networks behind a few calls. Nothing else knows which networks these are.

They are read from MediaPipe's wheel and run directly, because its graphs follow one person only,
run everything on every frame, and spend 40% of the pose network on a segmentation.
"""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from scipy.special import expit

from jegal.keypoints import skeleton
from jegal.tracking.opencv import cv2
from jegal.tracking.tflite import Network, Region

_MIN_SCORE = 0.5  # the lowest score that counts as a find
_MIN_BODY_SCORE = 0.25  # a masked person scores low, and the pose network checks each detection
_MIN_POSSIBLE_FACE_SCORE = 0.15
_BODY_MARGIN = 1.25
_FACE_MARGIN = 1.5
_MESH_EYE_CORNERS = [33, 263]


@dataclass(frozen=True)
class Detection:
    head: np.ndarray  # left, top, right, bottom
    body: Region  # where to look for the pose


@dataclass(frozen=True)
class Pose:
    points: np.ndarray  # [33, 3]: x, y, visibility
    region: Region  # where to look next


@dataclass(frozen=True)
class Face:
    chin: float  # the lowest row of the face
    region: Region  # where to look next


class Networks:
    """Every call takes a uint8 RGB frame, answers in its pixels, and keeps no state."""

    def __init__(self, hands: bool) -> None:
        folder = Path(str(distribution("mediapipe").locate_file("mediapipe/modules")))

        def detector(name: str) -> Network:
            return Network(folder / f"{name}.tflite", (0, 1), -1, cv2.BORDER_CONSTANT)

        def landmarker(name: str, *outputs: int) -> Network:
            return Network(folder / f"{name}.tflite", outputs, 0, cv2.BORDER_REPLICATE)

        self._bodies = detector("pose_detection/pose_detection")
        self._body_anchors = _anchors(self._bodies.side, {8: 2, 16: 2, 32: 6})
        self._faces = detector("face_detection/face_detection_full_range_sparse")
        self._face_anchors = _anchors(self._faces.side, {4: 1})
        self._pose = landmarker("pose_landmark/pose_landmark_full", 0, 1, 3)
        self._mesh = landmarker("face_landmark/face_landmark", 0, 1)
        if hands:
            self._hand_finder = landmarker("holistic_landmark/hand_recrop", 0)
            self._hand = landmarker("hand_landmark/hand_landmark_lite", 0, 1)

    def find_bodies(self, frame: np.ndarray, view: Region) -> list[Detection]:
        return [
            Detection(head, Region(points[0], (points[1] - points[0]) * _BODY_MARGIN))
            for head, points in _detect(
                self._bodies, self._body_anchors, frame, view, _MIN_BODY_SCORE
            )
        ]

    def find_faces(self, frame: np.ndarray, view: Region) -> list[Detection]:
        """Sees smaller people than `find_bodies` does, but can only guess where the body is."""
        detections = []
        for head, _ in _detect(self._faces, self._face_anchors, frame, view, _MIN_SCORE):
            centre, side = (head[:2] + head[2:]) / 2, head[2] - head[0]
            if self.face(frame, Region.upright(centre, side * _FACE_MARGIN)):
                hips = centre + np.array([0, 3.5 * side])
                detections.append(Detection(head, Region.upright(hips, 11 * side)))
        return detections

    def possible_faces(self, frame: np.ndarray, view: Region) -> list[np.ndarray]:
        """Boxes [4] that include blurred and half-hidden faces, but also some hands."""
        found = _detect(self._faces, self._face_anchors, frame, view, _MIN_POSSIBLE_FACE_SCORE)
        return [head for head, _ in found]

    def pose(self, frame: np.ndarray, region: Region) -> Pose | None:
        landmarks, score, heatmaps = self._pose(frame, region)
        if score.item() < _MIN_SCORE:
            return None
        landmarks = landmarks.reshape(-1, 5)
        refined = _refined(landmarks[:, :2], heatmaps, self._pose.side)
        points = self._pose.to_frame(refined, region)
        # Two extra points give the middle and the top of a circle around the body.
        middle, top = points[skeleton.POSE_POINTS : skeleton.POSE_POINTS + 2]
        points = np.column_stack([points, expit(landmarks[:, 3])])[: skeleton.POSE_POINTS]
        return Pose(points, Region(middle, (top - middle) * _BODY_MARGIN))

    def face(self, frame: np.ndarray, region: Region) -> Face | None:
        landmarks, logit = self._mesh(frame, region)
        if expit(logit.item()) < _MIN_SCORE:
            return None
        points = self._mesh.to_frame(landmarks.reshape(-1, 3)[:, :2], region)
        low, high = points.min(axis=0), points.max(axis=0)
        across = np.diff(points[_MESH_EYE_CORNERS], axis=0)[0]
        up = np.array([across[1], -across[0]]) / np.linalg.norm(across)
        around = Region((low + high) / 2, up * (high - low).max() * _FACE_MARGIN / 2)
        return Face(float(high[1]), around)

    def hand(self, frame: np.ndarray, pose: np.ndarray, side: int) -> np.ndarray | None:
        """The 21 points [21, 3] of the hand on `pose`'s left (0) or right (1) arm."""
        wrist, pinky, index = (
            pose[pair][side, :2]
            for pair in (skeleton.WRISTS, skeleton.PINKIES, skeleton.INDEX_FINGERS)
        )
        knuckles = (2 * index + pinky) / 3
        up = (knuckles - wrist) * 2.7
        rough = Region(knuckles + 0.2 * up, up)
        (marks,) = self._hand_finder(frame, rough)
        middle, base = self._hand_finder.to_frame(marks.reshape(2, 2), rough)
        region = Region(middle + 0.2 * (middle - base), middle - base)
        landmarks, score = self._hand(frame, region)[:2]
        if score.item() < _MIN_SCORE:
            return None
        points = self._hand.to_frame(landmarks.reshape(-1, 3)[:, :2], region)
        return np.column_stack([points, np.full(skeleton.HAND_POINTS, score.item())])


def _anchors(side: int, per_cell: dict[int, int]) -> np.ndarray:
    """The centres [N, 2] that a detector's rows are relative to, given their count per stride."""
    grids = []
    for stride, count in per_cell.items():
        steps = np.arange(stride / 2, side, stride)
        grids.append(np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2).repeat(count, 0))
    return np.concatenate(grids)


def _detect(
    network: Network, anchors: np.ndarray, frame: np.ndarray, view: Region, min_score: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each head's box [4] and the detector's points [P, 2] for it, highest score first."""
    rows, logits = network(frame, view)
    found = np.flatnonzero(expit(logits[:, 0]) > min_score)
    rows, scores = rows[found].reshape(len(found), rows.shape[1] // 2, 2), expit(logits[found, 0])
    centres, halves = rows[:, :1] + anchors[found, None], np.abs(rows[:, 1:2]) / 2
    points = np.hstack([centres - halves, centres + halves, rows[:, 2:] + anchors[found, None]])
    detections = []
    while scores.any():
        best = scores.argmax()
        same = (np.abs(centres - centres[best]) <= halves[best]).all(axis=(1, 2))
        merged = network.to_frame(np.average(points, axis=0, weights=scores * same), view)
        detections.append((merged[:2].ravel(), merged[2:]))
        scores = scores * ~same
    return detections


def _refined(points: np.ndarray, heatmaps: np.ndarray, side: int) -> np.ndarray:
    """Move each of `points` [P, 2] to the centre of mass of its heatmap [H, H, P] nearby."""
    cells = len(heatmaps)
    near = (points * cells / side).astype(int)[:, :, None] + np.arange(-3, 4)  # [P, 2, 7]
    inside = (near >= 0) & (near < cells)
    columns, rows = near.clip(0, cells - 1).transpose(1, 0, 2)
    heat = expit(
        heatmaps[rows[:, :, None], columns[:, None], np.arange(len(points))[:, None, None]]
    )
    heat *= inside[:, 1, :, None] & inside[:, 0, None]
    moments = np.column_stack([(heat.sum(1) * columns).sum(1), (heat.sum(2) * rows).sum(1)])
    centres = moments / heat.sum(axis=(1, 2)).clip(min=1e-9)[:, None] * side / cells
    sure = (heat.max(axis=(1, 2)) >= _MIN_SCORE) & inside[:, :, 3].all(axis=1)
    return np.where(sure[:, None], centres, points)
