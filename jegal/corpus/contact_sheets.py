"""A few moments of a track as one picture: skeletons, over the masked crops where there are any."""

import io

import numpy as np
from PIL import Image, ImageDraw

from jegal.corpus.format import tracks_file
from jegal.corpus.reading import read_row, read_track
from jegal.keypoints import skeleton
from jegal.media.video import decode_frames
from jegal.storage import Location

MOMENTS = 6
_TILE = np.array([240, 135])
_BODY = [(11, 12), (11, 13), (13, 15), (12, 14), (14, 16), (11, 23), (12, 24), (23, 24), (7, 8)]
_HAND = [(0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, skeleton.HAND_POINTS)]
_HANDS = [
    (hand.start + a, hand.start + b)
    for hand in (skeleton.LEFT_HAND, skeleton.RIGHT_HAND)
    for a, b in _HAND
]
_BONES = {skeleton.POSE_POINTS: _BODY, skeleton.POINTS: _BODY + _HANDS}


def contact_sheet(root: Location, source: str, row: int) -> bytes | None:
    """A JPEG, or None for a track of features. It uses only what the corpus stores."""
    keypoints = read_track(root, source, row, None).visual
    if keypoints.ndim != 3:
        return None
    moments = ((np.arange(MOMENTS) + 0.5) * len(keypoints) / MOMENTS).astype(int)
    stored = read_row(tracks_file(root, source), row, ["crops", "crop_boxes"])
    sheet = Image.new("RGB", (MOMENTS * int(_TILE[0]), int(_TILE[1])), (30, 30, 30))
    if stored["crops"].is_valid:
        boxes = stored["crop_boxes"].values.to_numpy().reshape(-1, 2, 2)
        frames = enumerate(decode_frames(stored["crops"].as_py()))
        crops = {index: frame for index, frame in frames if index in moments}
    else:
        boxes, crops = np.broadcast_to(box_around(keypoints), (len(keypoints), 2, 2)), {}
    for place, moment in enumerate(moments):
        tile = Image.new("RGB", tuple(_TILE), (30, 30, 30))
        if moment in crops:
            tile = Image.fromarray(crops[moment]).resize(tuple(_TILE))
        near, far = boxes[moment]
        points = (keypoints[moment, :, :2] - near) / (far - near) * _TILE
        draw_points(tile, points, keypoints[moment, :, 2] >= skeleton.VISIBLE)
        sheet.paste(tile, (place * int(_TILE[0]), 0))
    sheet.save(content := io.BytesIO(), "JPEG", quality=75)
    return content.getvalue()


def box_around(keypoints: np.ndarray) -> np.ndarray:
    seen = keypoints[keypoints[..., 2] >= skeleton.VISIBLE][:, :2]
    low, high = (seen.min(0), seen.max(0)) if len(seen) else (np.zeros(2), np.ones(2))
    half = 0.55 * (((high - low) / _TILE).max() or 1.0) * _TILE
    return np.stack([(low + high) / 2 - half, (low + high) / 2 + half])


def draw_points(tile: Image.Image, points: np.ndarray, seen: np.ndarray) -> None:
    pen = ImageDraw.Draw(tile)
    for a, b in _BONES.get(len(points), []):
        if seen[a] and seen[b]:
            pen.line([*points[a], *points[b]], "lime" if b < skeleton.POSE_POINTS else "yellow")
    if len(points) not in _BONES:
        for point in points[seen]:
            pen.ellipse([*(point - 1.5), *(point + 1.5)], "lime")
