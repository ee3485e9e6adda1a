"""OpenCV, used so that it leaves the user's process as it was."""

from collections.abc import Iterator
from contextlib import contextmanager

from jegal.privacy import private_environment

with private_environment():  # the import changes LD_LIBRARY_PATH
    import cv2

__all__ = ["cv2", "single_threaded_opencv"]


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """Keep OpenCV to one core, since parallelism comes from workers.

    The setting is the whole process's, so do not yield to a caller inside this block.
    """
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
