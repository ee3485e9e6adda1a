"""Skeletons drawn over their video, or on a plain ground."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from jegal.keypoints import skeleton
from jegal.keypoints.drawing import GROUND, box_around, draw_label, draw_points
from jegal.media.clips import SoundedFrame, with_sound, write_clip
from jegal.media.video import read_frames
from jegal.recordings.recording import CHUNK_FRAMES
from jegal.skeletons.spool import Spool

_PLAIN_SIZE = (960, 540)
_OUTLYING = 0.002  # the share of points on each side that a plain view may leave out


def write_video(path: Path, spool: Spool, show_faces: bool) -> None:
    recording = spool.recording
    pictures = _on_plain_ground(spool) if recording.motion else _on_video(spool, show_faces)

    def sounded() -> Iterator[SoundedFrame]:
        for at in range(0, len(spool.frames), CHUNK_FRAMES):
            part = spool.frames[at : at + CHUNK_FRAMES]
            yield from with_sound(islice(pictures, len(part)), recording.audio(part))

    write_clip(path, sounded())


def _on_video(spool: Spool, show_faces: bool) -> Iterator[np.ndarray]:
    from jegal.tracking.face_masks import without_faces  # keypoints need no vision libraries

    assert spool.recording.source.video is not None
    with spool.recording.source.video.local_copy() as path:
        frames = read_frames(path, spool.frames.start, spool.frames.stop)
        if not show_faces:
            heads = (heads for _, _, heads in _by_frame(spool))
            frames = without_faces(zip(frames, heads, strict=False))
        for frame, (labels, people, _) in zip(frames, _by_frame(spool), strict=False):
            yield _drawn(Image.fromarray(frame), labels, people)


def _on_plain_ground(spool: Spool) -> Iterator[np.ndarray]:
    """One view for the whole recording, so that nothing but the people moves."""
    seen = (b.keypoints[b.keypoints[..., 2] >= skeleton.VISIBLE] for b in spool.blocks())
    corners = [np.quantile(each, [_OUTLYING, 1 - _OUTLYING], axis=0) for each in seen if len(each)]
    near, far = box_around(np.reshape(corners, (-1, 3)), _PLAIN_SIZE)
    for labels, people, _ in _by_frame(spool):
        placed = np.dstack([(people[..., :2] - near) / (far - near) * _PLAIN_SIZE, people[..., 2]])
        yield _drawn(Image.new("RGB", _PLAIN_SIZE, GROUND), labels, placed)


def _by_frame(spool: Spool) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
    """The labels, keypoints and heads of those in view."""
    labels = spool.labels()
    for block, heads in spool.blocks_with_heads():
        for frame in block.frames:
            rows = slice(*block.frame.searchsorted([frame, frame + 1]))
            yield [labels[track] for track in block.track[rows]], block.keypoints[rows], heads[rows]


def _drawn(picture: Image.Image, labels: list[str], people: np.ndarray) -> np.ndarray:
    for label, person in zip(labels, people, strict=True):
        if (seen := person[:, 2] >= skeleton.VISIBLE).any():
            draw_points(picture, person[:, :2], seen)
            head = person[skeleton.HEAD][seen[skeleton.HEAD]]
            draw_label(picture, (head if len(head) else person[seen])[:, :2], label)
    return np.asarray(picture)
