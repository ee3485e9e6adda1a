"""Where the crop and its mask lie on each frame, by the rules of JEGAL's authors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from jegal.keypoints import skeleton
from jegal.tracking.anatomy import person_box

CHIN_MARGIN_PIXELS = 15
MAX_OTHER_FACES = 16
_BOX_PADDING_PIXELS = 5
_SQUARE_SHARE = 0.9
_SMOOTHING_FRAMES = 13
_REACH_MARGIN_PIXELS = 25
_ABOVE_HIPS_PIXELS = 15
_CLEARLY_VISIBLE = 0.7  # the visibility needed, and also the share of frames that need it


@dataclass(frozen=True, eq=False)
class Framing:
    """One row a frame. Boxes are left, top, right, bottom, in pixels of the frame."""

    boxes: np.ndarray  # [T, 4]: what the crop shows
    sizes: np.ndarray  # [T, 2]: the crop's width and height before it is stretched
    chins: np.ndarray  # [T]: the row of the frame where the face ends
    steady_chins: np.ndarray  # [T]: one row of the crop that no chin passes, as a row of the frame
    other_faces: np.ndarray  # [T, MAX_OTHER_FACES, 4]; unused boxes are empty

    def whole(self, frame_size: tuple[int, int]) -> "Framing":
        """For a video that already is one person's crop: the same masks on the whole picture."""
        sizes = np.tile(frame_size, (len(self.boxes), 1))
        return replace(self, boxes=np.hstack([np.zeros(sizes.shape), sizes]), sizes=sizes)


def plan_framing(
    pose: np.ndarray, chins: np.ndarray, other_faces: np.ndarray, frame_size: tuple[int, int]
) -> Framing:
    """Frame the person whose `pose` is [T, 33, 3]."""
    person = person_box(pose, frame_size)
    longer_side = (person[:, 2:] - person[:, :2]).max(axis=1) + 2 * _BOX_PADDING_PIXELS
    squares = np.column_stack([(person[:, :2] + person[:, 2:]) / 2, _SQUARE_SHARE * longer_side])
    squares = median_filter(squares, (_SMOOTHING_FRAMES, 1), mode="nearest")
    corners = squares[:, :2] - squares[:, 2:] / 2
    # The margins are pixels of the largest square, to which every other is resized.
    side = round(squares[:, 2].max())
    scales = side / squares[:, 2]
    points = (pose[..., :2] - corners[:, None]) * scales[:, None, None]
    lowest_chin = ((chins - corners[:, 1]) * scales).max()

    left, right, bottom = 0, side, side
    if _clearly_visible(pose[:, skeleton.SHOULDERS.start : skeleton.WRISTS.stop]):
        clear = pose[:, skeleton.UPPER_BODY, 2] > _CLEARLY_VISIBLE
        reach = points[:, skeleton.UPPER_BODY, 0][clear]
        left = int(np.clip(reach.min() - _REACH_MARGIN_PIXELS, 0, side - 1))
        right = int(np.clip(reach.max() + _REACH_MARGIN_PIXELS, left + 1, side))
    if _clearly_visible(pose[:, skeleton.HIPS]):
        hips = int(points[:, skeleton.HIPS, 1].mean()) - _ABOVE_HIPS_PIXELS
        if hips > max(lowest_chin + CHIN_MARGIN_PIXELS, 0):  # else only the mask would be left
            bottom = min(hips, side)
    return Framing(
        boxes=np.tile(corners, 2) + np.array([left, 0, right, bottom]) / scales[:, None],
        sizes=np.tile([right - left, bottom], (len(pose), 1)),
        chins=chins,
        steady_chins=corners[:, 1] + lowest_chin / scales,
        other_faces=other_faces,
    )


def _clearly_visible(points: np.ndarray) -> bool:
    return bool((points[..., 2].mean(axis=1) > _CLEARLY_VISIBLE).mean() > _CLEARLY_VISIBLE)
