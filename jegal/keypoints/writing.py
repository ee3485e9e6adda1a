"""Writing people's tracks as a table or an array, which the readers turn into the same tracks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jegal.keypoints import skeleton
from jegal.keypoints.arrays import tracks_trailer
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.keypoints.samples import MAX_PEOPLE, Span, StatedTrack, StatedTurn, in_free_columns
from jegal.keypoints.table import ROLE_COLUMN, ROLES, TRACK_COLUMN
from jegal.media.clock import FRAME_RATE

_WRITTEN = np.delete(np.arange(skeleton.POINTS), skeleton.MOUTH)
_VALUES = [
    f"{MEDIAPIPE[point]}_{value}" for point in _WRITTEN for value in ("x", "y", "confidence")
]
_SCHEMA = pa.schema(
    {
        "time": pa.float64(),
        "person": pa.string(),
        TRACK_COLUMN: pa.int32(),
        ROLE_COLUMN: pa.string(),
    }
    | dict.fromkeys(_VALUES, pa.float32())
)


class Block(NamedTuple):
    """A short run of frames, with a row for each person in each, in order of time."""

    frames: range
    frame: np.ndarray  # [N]
    track: np.ndarray  # [N]: a place in the list of all tracks
    role: np.ndarray  # [N]: a place in ROLES
    keypoints: np.ndarray  # float32 [N, 75, 3]


def write_keypoint_table(path: Path, blocks: Iterable[Block], people: Sequence[str]) -> None:
    """`people` has each track's label. A frame with nobody in it is a row with a time alone."""
    labels = pa.array(people, pa.string())
    options = csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(",".join(_SCHEMA.names).encode() + b"\n")
        for block in blocks:
            empty = np.setdiff1d(block.frames, block.frame)
            frame = np.concatenate([block.frame, empty])
            order = np.argsort(frame, kind="stable")
            nobody = order >= len(block.frame)
            track = np.pad(block.track, (0, len(empty)))[order]
            points = np.pad(block.keypoints[:, _WRITTEN], [(0, len(empty)), (0, 0), (0, 0)])[order]
            values = points.reshape(len(frame), -1).T
            missing = (points[..., 2] == 0).repeat(3, axis=1).T
            columns = [
                frame[order] / FRAME_RATE,
                labels.take(pa.array(track, mask=nobody)),
                pa.array(track + 1, mask=nobody),
                pa.array(np.take(ROLES, np.pad(block.role, (0, len(empty)))[order]), mask=nobody),
                *(pa.array(cells, mask=mask) for cells, mask in zip(values, missing, strict=True)),
            ]
            csv.write_csv(pa.table(columns, schema=_SCHEMA), file, options)


def write_keypoint_array(
    path: Path,
    blocks: Iterable[Block],
    spans: Sequence[Span],
    turns: Sequence[StatedTurn],
    frames: int,
) -> None:
    """[frames, people, 75, 3] from the recording's first frame, or [frames, 75, 3] for one person.

    With more people than an array may hold, those who are never in view together share a column.
    """
    if max(span.person for span in spans) < MAX_PEOPLE:
        tracks = [StatedTrack(span.person, span.first, span.person) for span in spans]
    else:
        tracks = in_free_columns(spans)
    columns = np.array([track.column for track in tracks])
    width = int(columns.max()) + 1
    frame_shape = (width, skeleton.POINTS, 3)
    shape = (frames, *(frame_shape if width > 1 else frame_shape[1:]))
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for block in blocks:
            values = np.zeros((len(block.frames), *frame_shape), "<f4")
            values[block.frame - block.frames.start, columns[block.track]] = block.keypoints
            file.seek(start + block.frames.start * values[0].nbytes)  # what is skipped reads as 0
            file.write(values.tobytes())
        file.write(tracks_trailer(tracks, turns))
