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


def read_motion(file: Location, keypoints: bool | None = None) -> np.ndarray:
    """Keypoints [T, K, 3] or features [T, D], mapped and not yet read. None accepts either."""
    array = _mapped(file)
    check_motion(array, file.name, keypoints)
    return array


def read_people(file: Location) -> np.ndarray:
    """`by_person` of a file, mapped and not yet read."""
    return by_person(_mapped(file), file.name)


def by_person(array: np.ndarray, name: str) -> np.ndarray:
    """One person's keypoints or features, or several people's keypoints, as [T, people, ...]."""
    if array.ndim != 4:
        check_motion(array, name)
        return array[:, None]
    if not 1 <= array.shape[1] <= MAX_PEOPLE:
        raise JegalError(
            f"{name}: holds {list(array.shape)}; several people's keypoints are [frames, people, "
            f"points, 3], with at most {MAX_PEOPLE} people"
        )
    check_motion(array[:, 0], name, keypoints=True)
    return array


def check_motion(array: np.ndarray, name: str, keypoints: bool | None = None) -> None:
    kinds = {True: array.ndim == 3 and array.shape[2] == 3, False: array.ndim == 2}
    fits = any(kinds.values()) if keypoints is None else kinds[keypoints]
    if not fits or not array.size or array.dtype.kind not in "fiu":
        raise JegalError(
            f"{name}: holds {array.dtype} {list(array.shape)}; keypoints are numbers "
            "[frames, points, 3] (x, y, confidence) and features are [frames, values]"
        )
    if array[0].size > MAX_VALUES_PER_FRAME:
        raise JegalError(f"{name}: over the limit of {MAX_VALUES_PER_FRAME} values a frame")


def finite_motion(array: np.ndarray, name: str) -> np.ndarray:
    """As float32. A keypoint with a missing value was not seen; a feature must have none."""
    motion = np.array(array, dtype=np.float32)
    missing = ~np.isfinite(motion).all(axis=-1)
    if motion.ndim == 2 and missing.any():
        raise JegalError(f"{name}: some features are NaN or infinite; fill or cut those frames")
    motion[missing] = 0
    return motion


def _mapped(file: Location) -> np.ndarray:
    with file.local_copy() as path:  # a mapping outlives its file
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise JegalError(f"{file.name}: not a .npy array of numbers, or cut off") from error
