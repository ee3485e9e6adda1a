"""Keypoints or features that users bring, as `.npy` files."""

from tokenize import TokenError

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints.samples import MAX_PEOPLE, Samples
from jegal.storage import Location

MAX_VALUES_PER_FRAME = 16_384


def read_array(source: Location | np.ndarray) -> Samples:
    """A file is mapped, and not yet read."""
    array = source if isinstance(source, np.ndarray) else _map(source)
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
    return Samples(values)


def _map(file: Location) -> np.ndarray:
    with file.local_copy() as path:  # a mapping outlives its file
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, TokenError, OverflowError) as error:
            raise JegalError("not a .npy array of numbers, or cut off") from error
