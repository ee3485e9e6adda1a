"""Sizes and outlines worked out from pose points [..., 33, 3] alone."""

import numpy as np

from jegal.keypoints import skeleton


def head_centre(pose: np.ndarray) -> np.ndarray:
    return pose[..., skeleton.HEAD, :2].mean(axis=-2)


def head_size(pose: np.ndarray) -> np.ndarray:
    """About the height of the face, from whichever measure the angle of view shrinks least."""
    points = pose[..., :2]
    ears = np.linalg.norm(points[..., skeleton.EARS, :] - points[..., :1, :], axis=-1).max(axis=-1)
    eyes, mouth = points[..., skeleton.EYES, :], points[..., skeleton.MOUTH, :]
    eyes_to_mouth = np.linalg.norm(eyes.mean(axis=-2) - mouth.mean(axis=-2), axis=-1)
    neck = points[..., skeleton.SHOULDERS, :].mean(axis=-2) - eyes.mean(axis=-2)
    measures = [1.4 * ears, 2.6 * eyes_to_mouth, 0.7 * np.linalg.norm(neck, axis=-1)]
    return np.max(measures, axis=0).clip(min=1)


def head_box(pose: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of a square that covers the face with room to spare."""
    centre, half = head_centre(pose), 0.75 * head_size(pose)[..., None]
    return np.concatenate([centre - half, centre + half], axis=-1)


def chin_row(pose: np.ndarray) -> np.ndarray:
    """A row at or a little under the chin, for when no face is found."""
    return pose[..., skeleton.MOUTH, 1].mean(axis=-1) + 0.38 * head_size(pose)


def person_box(pose: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """The box [T, 4] that a person detector would draw around `pose` [T, 33, 3]."""
    counted = pose[..., 2] >= skeleton.VISIBLE
    # A limb shows as far as the next joint, even where the frame's edge hides that joint.
    counted[:, skeleton.FEET] |= counted[:, skeleton.KNEES].all(axis=1, keepdims=True)
    counted[:, skeleton.KNEES] |= counted[:, skeleton.HIPS]
    for always in (skeleton.HEAD, skeleton.SHOULDERS, skeleton.ELBOWS, skeleton.HIPS):
        counted[:, always] = True
    points, size = np.where(counted[..., None], pose[..., :2], np.nan), head_size(pose)[:, None]
    low, high = np.nanmin(points, axis=1) - 0.3 * size, np.nanmax(points, axis=1) + 0.3 * size
    low = np.minimum(low, head_centre(pose) - 0.85 * size)  # the hair
    return np.hstack([low.clip(0, frame_size), high.clip(0, frame_size)])


def tilt_degrees(pose: np.ndarray) -> np.ndarray:
    """How far the neck leans from upright: 90 for a person on their side, and 180 upside down."""
    neck = head_centre(pose) - pose[..., skeleton.SHOULDERS, :2].mean(axis=-2)
    return np.degrees(np.abs(np.arctan2(neck[..., 0], -neck[..., 1])))


def heads_apart(pose: np.ndarray, other: np.ndarray) -> float:
    """The distance between two poses' heads, in head sizes."""
    distance = np.linalg.norm(head_centre(pose) - head_centre(other))
    return float(distance / min(head_size(pose), head_size(other)))
