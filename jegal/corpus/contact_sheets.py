"""A few moments of a track as one picture: skeletons, over the masked crops where there are any."""

import io

import numpy as np
from PIL import Image

from jegal.corpus.format import tracks_file
from jegal.corpus.reading import read_row, read_track
from jegal.keypoints import skeleton
from jegal.keypoints.drawing import box_around, draw_points
from jegal.media.video import decode_frames
from jegal.storage import Location

MOMENTS = 6
_TILE = np.array([240, 135])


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
