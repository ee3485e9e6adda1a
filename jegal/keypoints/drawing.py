"""Drawing skeletons and people's labels on a picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jegal.keypoints import skeleton

GROUND = (30, 30, 30)  # where there is no video
_BODY = [(11, 12), (11, 13), (13, 15), (12, 14), (14, 16), (11, 23), (12, 24), (23, 24), (7, 8)]
_HAND = [(0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, skeleton.HAND_POINTS)]
_HANDS = [
    (hand.start + a, hand.start + b)
    for hand in (skeleton.LEFT_HAND, skeleton.RIGHT_HAND)
    for a, b in _HAND
]
BONES = {skeleton.POSE_POINTS: _BODY, skeleton.POINTS: _BODY + _HANDS}  # by the number of points


def box_around(keypoints: np.ndarray, shape: tuple[int, int] = (16, 9)) -> np.ndarray:
    """The corners [2, 2] of a view of that width and height, which holds all that is seen."""
    seen = keypoints[keypoints[..., 2] >= skeleton.VISIBLE][:, :2]
    low, high = (seen.min(0), seen.max(0)) if len(seen) else (np.zeros(2), np.ones(2))
    half = 0.55 * (((high - low) / shape).max() or 1.0) * np.array(shape)
    return np.stack([(low + high) / 2 - half, (low + high) / 2 + half])


def draw_points(picture: Image.Image, points: np.ndarray, seen: np.ndarray) -> None:
    """`points` [K, 2] are in the picture's pixels. Those without names are drawn as dots."""
    pen, width = ImageDraw.Draw(picture), max(1, round(min(picture.size) / 240))
    for a, b in BONES.get(len(points), []):
        if seen[a] and seen[b]:
            colour = "lime" if b < skeleton.POSE_POINTS else "yellow"
            pen.line([*points[a], *points[b]], colour, width)
    if len(points) not in BONES:
        for point in points[seen]:
            pen.ellipse([*(point - 1.5), *(point + 1.5)], "lime")


def draw_label(picture: Image.Image, points: np.ndarray, text: str) -> None:
    """Above the `points` [N, 2], and within the picture."""
    pen, size = ImageDraw.Draw(picture), max(11, min(picture.size) // 26)
    font = ImageFont.load_default(size)
    margin = np.array([pen.textlength(text, font) / 2 + 2, size])
    top = points[points[:, 1].argmin()] - (0, 2 * size)
    centre = tuple(np.minimum(np.maximum(top, margin), picture.size - margin))
    left, upper, right, lower = pen.textbbox(centre, text, font, "mm")
    pen.rectangle([left - 2, upper - 2, right + 2, lower + 2], "black")
    pen.text(centre, text, "white", font, "mm")
