"""Keeping OpenCV to one core while we use it, since parallelism comes from workers."""

from collections.abc import Iterator
from contextlib import contextmanager

from jegal.tracking.opencv import cv2


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """The setting is the whole process's, so do not yield to a caller inside this block."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
