"""The stand-ins for the released checkpoints, and what the authors' program computes from them."""

import importlib.util
from functools import cache

import numpy as np
import torch


@cache
def stand_in(shared):
    """The test data's module that generates `checkpoint(model)` and `frames(count, seed)`."""
    spec = importlib.util.spec_from_file_location("stand_in", shared / "released" / "stand_in.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_checkpoints(shared, folder):
    """Write gestsync.pth and jegal.pth (290 MB together) into `folder`; returns both paths."""
    paths = folder / "gestsync.pth", folder / "jegal.pth"
    for path in paths:
        torch.save(stand_in(shared).checkpoint(path.stem), path)
    return paths


@cache
def expected(shared):
    with np.load(shared / "released" / "expected.npz") as arrays:
        return dict(arrays)


def masked_sample(shared):
    """sample2.avi as the authors masked and stretched it, uint8 RGB [68, 270, 480, 3]."""
    import av
    import cv2

    with av.open(shared / "data" / "cropped" / "sample2.avi") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    # The rows count in the video's own 294, before the stretch.
    for frame, last in zip(frames, expected(shared)["sample2_last_masked_row"], strict=True):
        frame[: last + 1] = 0
    return np.stack([cv2.resize(frame, (480, 270)) for frame in frames])


def relative_error(actual, wanted):
    """‖actual − wanted‖ / ‖wanted‖. Rows of a random network are too alike for a cosine."""
    actual, wanted = np.asarray(actual, np.float64), np.asarray(wanted, np.float64)
    assert actual.shape == wanted.shape
    return np.linalg.norm(actual - wanted) / np.linalg.norm(wanted)
