"""The moments of spotted words as video: the recording's own, or its skeletons drawn."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from PIL import Image

from jegal.backups import writing_output
from jegal.keypoints import skeleton
from jegal.keypoints.drawing import box_around, draw_points
from jegal.media.clips import SoundedFrame, with_sound, write_clip
from jegal.media.clock import to_frames
from jegal.media.video import read_frames
from jegal.spotting.results import SpottedWord, Spotting
from jegal.storage import Location

_MARGIN_FRAMES = 10
_MAX_CLIP_FRAMES = 300
_DRAWN_SIZE = (640, 360)


def word_frames(word: SpottedWord) -> range:
    """The word and its gesture, and a moment on each side."""
    times = [
        word.start,
        word.end,
        *((word.gesture.start, word.gesture.end) if word.gesture else ()),
    ]
    first = max(0, to_frames(min(times)) - _MARGIN_FRAMES)
    return range(first, min(to_frames(max(times)) + _MARGIN_FRAMES, first + _MAX_CLIP_FRAMES))


def footage(spotting: Spotting, frames: range) -> Iterator[SoundedFrame]:
    """Fewer than `frames` if the recording ends."""
    recording = spotting.recording()
    audio = recording.audio(frames)
    if recording.motion is not None:
        yield from with_sound(_skeletons(recording.motion.read(frames.start, frames.stop)), audio)
    elif spotting.source.video:
        with spotting.source.video.local_copy() as path:
            yield from with_sound(read_frames(path, frames.start, frames.stop), audio)


def cut_clips(spotting: Spotting, folder: Location, name: str) -> list[Location]:
    """One MP4 for each gestured word; or, if certain words were wanted, for each mention."""
    written = []
    for word in spotting.words if spotting.wanted else spotting.gestured:
        parts = (re.sub(r"\W+", "-", text).strip("-")[:30] for text in (word.text, word.verdict))
        file = folder / f"{name}_{word.start:09.3f}_{'_'.join(parts)}.mp4"
        content = footage(spotting, word_frames(word))
        if head := next(content, None):
            with writing_output(file) as path:
                write_clip(path, chain([head], content))
            written.append(file)
    return written


def _skeletons(people: np.ndarray) -> Iterable[np.ndarray]:
    """Of keypoints [T, people, K, 3]."""
    near, far = box_around(people)
    for frame in people:
        picture = Image.new("RGB", _DRAWN_SIZE, (30, 30, 30))
        for person in frame:
            points = (person[:, :2] - near) / (far - near) * _DRAWN_SIZE
            draw_points(picture, points, person[:, 2] >= skeleton.VISIBLE)
        yield np.asarray(picture)
