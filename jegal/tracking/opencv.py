"""OpenCV, whose import would otherwise change `LD_LIBRARY_PATH` in the user's process."""

from jegal.privacy import private_environment

with private_environment():
    import cv2

__all__ = ["cv2"]
