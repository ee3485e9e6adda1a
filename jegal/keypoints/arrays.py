"""Keypoints or features that users bring, as `.npy` files."""

import json
from collections.abc import Sequence
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from jegal.errors import JegalError, as_storage_errors
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.keypoints.samples import MAX_PEOPLE, Samples, StatedTrack, StatedTurn
from jegal.media.clock import FRAME_RATE
from jegal.storage import Location

MAX_VALUES_PER_FRAME = 16_384
# `jegal track` lists its tracks after the array's last byte, where NumPy does not read.
_TRAILER = b"\njegal tracks: "
# A header is Python source, so NumPy raises whatever parsing it does.
_BAD_HEADER = (ValueError, TypeError, SyntaxError, TokenError, OverflowError)


def read_array(source: Location | np.ndarray) -> Samples:
    """A file is mapped, and not yet read."""
    array, trailer = (source, b"") if isinstance(source, np.ndarray) else _map(source)
    holds = f"it holds {array.dtype} {list(array.shape)}"
    has_points = array.ndim in (3, 4) and array.shape[-1] in (2, 3, 4)
    if not (has_points or array.ndim == 2) or not array.size or array.dtype.kind not in "fiu":
        raise JegalError(
            f"{holds}; keypoints are numbers [frames, points, 3] (x, y, confidence) or "
            "[frames, people, points, 3], and features are [frames, values]"
        )
    values = array if array.ndim == 4 else array[:, None]
    if values.shape[1] > MAX_PEOPLE:
        raise JegalError(
            f"{holds}; several people's keypoints are [frames, people, points, 3], "
            f"with at most {MAX_PEOPLE} people"
        )
    if values[0, 0].size > MAX_VALUES_PER_FRAME:
        raise JegalError(f"it is over the limit of {MAX_VALUES_PER_FRAME} values a frame")
    if not trailer:
        return Samples(values)
    tracks, turns = _read_trailer(trailer, values.shape)
    times = np.arange(len(values)) / FRAME_RATE
    return Samples(values, MEDIAPIPE, "xyc", times, tracks=tracks, turns=turns)


def holds_points(file: Location) -> bool:
    """Whether a `.npy` file has the axes of keypoints, by its header. False for a damaged one."""
    try:
        with as_storage_errors("read", file), file.open() as content:
            major, _ = npy.read_magic(content)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            return len(read_header(content)[0]) in (3, 4)
    except (OSError, *_BAD_HEADER):
        return False


def tracks_trailer(tracks: Sequence[StatedTrack], turns: Sequence[StatedTurn]) -> bytes:
    return _TRAILER + json.dumps({"tracks": tracks, "turns": turns}).encode()


def _read_trailer(
    trailer: bytes, shape: tuple[int, ...]
) -> tuple[tuple[StatedTrack, ...], tuple[StatedTurn, ...]]:
    try:
        lists = json.loads(trailer.removeprefix(_TRAILER))
        tracks = tuple(StatedTrack(*map(int, row)) for row in lists["tracks"])
        turns = tuple(StatedTurn(int(p), int(a), int(b), bool(s)) for p, a, b, s in lists["turns"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        tracks, turns = (), ()
    fit = [min(t) >= 0 and t.first < shape[0] and t.column < shape[1] for t in tracks]
    fit += [0 <= turn.first < turn.stop <= shape[0] for turn in turns]
    if not tracks or not all(fit) or shape[2:] != (len(MEDIAPIPE), 3):
        raise JegalError("its list of tracks is damaged or cut off: run `jegal track` again")
    return tracks, turns


def _map(file: Location) -> tuple[np.ndarray, bytes]:
    """The array, and the list of tracks that follows it, if there is one."""
    with file.local_copy() as path:  # a mapping outlives its file
        try:
            array = npy.open_memmap(path, mode="r")
        except _BAD_HEADER as error:
            raise JegalError("not a .npy array of numbers, or cut off") from error
        with path.open("rb") as content:
            content.seek(array.offset + array.nbytes)
            mark = content.read(len(_TRAILER))
            if mark not in (b"", _TRAILER):
                raise JegalError(
                    f"it goes on after its array of {list(array.shape)}: it is damaged, or several "
                    "arrays were saved into one file"
                )
            return array, mark + content.read()
