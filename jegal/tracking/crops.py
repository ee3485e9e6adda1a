"""The frames that the RGB network sees: cropped to one person, every face black, 480 × 270."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jegal.errors import JegalError
from jegal.media.video import read_frames
from jegal.tracking.assembly import chins
from jegal.tracking.framing import CHIN_MARGIN_PIXELS
from jegal.tracking.opencv import cv2, single_threaded_opencv
from jegal.tracking.track import VideoTrack
from jegal.tracking.tracker import PersonTracker
from jegal.tracking.tracklets import Shot

CROP_WIDTH, CROP_HEIGHT = 480, 270
_OUTSIDE_GREY = (110, 110, 110)
_DEFAULT_MASK_SHARE = 111 / CROP_HEIGHT  # the authors' bar, for a shot with nobody in it


def masked_crops(path: Path, track: VideoTrack, steady_mask: bool = False) -> Iterator[np.ndarray]:
    """Yield uint8 [270, 480, 3] for each frame of `track`.

    The mask's edge follows the chin, as the released backbone expects. That can leak speech, so
    `steady_mask` holds it, through each segment, at the lowest place it reaches.
    """
    framing, done = track.framing, 0
    chin_rows = framing.steady_chins if steady_mask else framing.chins
    for row, frame in enumerate(read_frames(path, track.first, track.stop)):
        corner, size = framing.boxes[row, :2], framing.sizes[row]
        scale = size[1] / (framing.boxes[row, 3] - corner[1])
        crop = _resampled(frame, corner, scale, size)
        faces = (framing.other_faces[row] - np.tile(corner, 2)) * scale
        for left, top, right, bottom in faces.round().astype(int).clip(min=0):
            crop[top:bottom, left:right] = 0
        yield _masked_and_stretched(crop, (chin_rows[row] - corner[1]) * scale)
        done += 1
    if done < track.stop - track.first:
        raise JegalError(f"{path.name}: the video ends before the track does; has it changed?")


def masked_frames(
    path: Path, tracker: PersonTracker, first: int = 0, stop: int | None = None
) -> Iterator[np.ndarray]:
    """Yield uint8 [270, 480, 3] for frames `first` to `stop` of a video cropped to one person.

    A part gives the same frames as the whole.
    """
    for segment, shots in tracker.segments(path, first, stop):
        wanted = range(max(first, segment.start), min(segment.stop, stop or segment.stop))
        if not wanted:
            continue
        warm_up_first = shots[0][0]
        chin_rows = np.concatenate([_main_chins(shot) for _, shot in shots])
        for index, frame in zip(wanted, read_frames(path, wanted.start, wanted.stop), strict=True):
            yield _masked_and_stretched(frame.copy(), chin_rows[index - warm_up_first])


def _main_chins(shot: Shot) -> np.ndarray:
    """The chin row of the largest head on each frame, carried across frames that have none."""
    rows = np.full(shot.frames, np.nan)
    for tracklet in sorted(shot.tracklets, key=lambda t: (t.is_person, t.head_size)):
        rows[tracklet.first_seen : tracklet.last_seen + 1] = chins(tracklet)
    known = np.flatnonzero(np.isfinite(rows))
    if len(known):
        return np.interp(np.arange(shot.frames), known, rows[known])
    default = _DEFAULT_MASK_SHARE * shot.frame_size[1] - CHIN_MARGIN_PIXELS
    lowest = max([default, *(face[3] for faces in shot.faces.values() for face in faces)])
    return np.full(shot.frames, lowest)


@single_threaded_opencv()
def _resampled(frame: np.ndarray, corner: np.ndarray, scale: float, size: np.ndarray) -> np.ndarray:
    shift = (0.5 - corner) * scale - 0.5  # OpenCV counts from the middle of a pixel
    affine = np.column_stack([np.eye(2) * scale, shift])
    return cv2.warpAffine(frame, affine, size.tolist(), borderValue=_OUTSIDE_GREY)


@single_threaded_opencv()
def _masked_and_stretched(crop: np.ndarray, chin: float) -> np.ndarray:
    # The small term keeps a steady chin from flickering between two rows as it is rounded.
    crop[: max(int(chin + 1e-6) + CHIN_MARGIN_PIXELS + 1, 0)] = 0
    return cv2.resize(crop, (CROP_WIDTH, CROP_HEIGHT), interpolation=cv2.INTER_LINEAR)
