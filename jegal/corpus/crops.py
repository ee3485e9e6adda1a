"""Decoding a clip of a track's stored crops, from the keyframe before it."""

from itertools import chain, islice

import av
import numpy as np

from jegal.errors import JegalError
from jegal.tracking.opencv import cv2

_KEYFRAME_START = b"\0\0\0\1\x67"  # x264 repeats its sequence parameters before each keyframe
# BT.601 at limited range: Y, U, V and 1 → R, G and B.
_YUV_GAINS = (
    np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]]) * 255 / [219, 224, 224]
)
_YUV_TO_RGB = np.c_[_YUV_GAINS, -_YUV_GAINS @ [16, 128, 128]]


def decode_clip(data: bytes, first: int, stop: int) -> np.ndarray:
    """Those frames of `media.video.decode_frames`, up to rounding: uint8 [T, H, W, 3]."""
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    try:
        packets = [*decoder.parse(data), *decoder.parse(None)]  # one for each frame
        if len(packets) < stop:
            raise JegalError("stored frames cannot be decoded (some are missing)")
        starts = (n for n in range(first, 0, -1) if bytes(packets[n]).startswith(_KEYFRAME_START))
        keyframe = next(starts, 0)
        pictures = chain.from_iterable(map(decoder.decode, [*packets[keyframe:], None]))
        frames, count = None, 0
        for count, picture in enumerate(islice(pictures, first - keyframe, stop - keyframe), 1):
            if frames is None:
                frames = np.empty((stop - first, picture.height, picture.width, 3), np.uint8)
            _write_rgb(picture, frames[count - 1])
    except av.FFmpegError as error:
        raise JegalError(f"stored frames cannot be decoded ({error.strerror})") from error
    if frames is None or count < len(frames):
        raise JegalError("stored frames cannot be decoded (some are missing)")
    return frames


def _write_rgb(picture: av.VideoFrame, frame: np.ndarray) -> None:
    """As FFmpeg's exact conversion does, but three times as fast.

    At a crop's size, none of this uses OpenCV's threads. Setting their number would hang a loader
    process that was forked while they existed.
    """
    luma, *chroma = (
        np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in picture.planes
    )
    planes: list[np.ndarray] = [luma]
    for plane in chroma:  # its samples lie between two rows of luma, and on its even columns
        even = cv2.resize(plane, (plane.shape[1], len(luma)), interpolation=cv2.INTER_LINEAR_EXACT)
        following = cv2.copyMakeBorder(even[:, 1:], 0, 0, 0, 1, cv2.BORDER_REPLICATE)
        odd = cv2.addWeighted(even, 0.5, following, 0.5, 0)
        planes.append(cv2.merge([even, odd]).reshape(luma.shape))
    cv2.transform(cv2.merge(planes), _YUV_TO_RGB, frame)
