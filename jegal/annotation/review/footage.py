"""What the review page plays: H.264 and AAC, which all browsers have, and skeletons as numbers."""

import base64
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from jegal.backups import writing_output
from jegal.keypoints import skeleton
from jegal.keypoints.drawing import BONES
from jegal.keypoints.reading import Motion
from jegal.media.clips import SoundedFrame, plays_in_browsers, with_sound, write_clip, write_sound
from jegal.media.clock import FRAME_RATE
from jegal.media.video import probe, read_frames
from jegal.recordings.folders import FOOTAGE_SUFFIX
from jegal.recordings.recording import CHUNK_FRAMES, Recording
from jegal.storage import Location

log = logging.getLogger(__name__)

_SIDE, _CRF = 640, 30
_LEVELS = 1000  # across the view, to which a skeleton's points are rounded
_MISSING = -(2**15)

Plain = dict[str, Any]


def footage(
    recording: Recording, stretches: list[range], page: Location, name: str, embedded: bool
) -> Plain:
    """The `media` and `skeletons` of `stretches`, as pieces with a `start` and `end` in seconds.

    Media that is not `embedded` is the user's own file if browsers play that, or else copies in a
    folder beside the `page`.
    """
    source, motion = recording.source, recording.motion
    drawn = motion is not None and motion.layout is not None and not source.video
    result = _skeletons(motion, stretches) if motion and drawn else {}
    if not (source.video or recording.has_audio) or not stretches:
        return result
    if not embedded and (own := _playable_original(recording, page)):
        whole = range(probe(Path(own.path)).frames or stretches[-1].stop)
        return result | {"media": [_piece(whole, url=_link(own, page))]}
    media, folder = [], page.parent / (page.name + FOOTAGE_SUFFIX)
    if not embedded:
        log.info("Writing a copy of %s that browsers play, in %s.", source.name, folder)
    for frames in stretches:
        with tempfile.TemporaryDirectory() as scratch:
            count = _encode(piece := Path(scratch, "piece"), recording, frames)
            if not count:  # a transcript may go on after its recording
                break
            if embedded:
                media.append(_piece(frames[:count], data=_base64(piece.read_bytes())))
                continue
            file = folder / f"{name}-{frames.start}.{'mp4' if source.video else 'm4a'}"
            with writing_output(file) as path:
                shutil.move(piece, path)
            media.append(_piece(frames[:count], url=_link(file, page)))
    return result | {"media": media}


def _playable_original(recording: Recording, page: Location) -> Location | None:
    source = recording.source
    if len(source.media) > 1 or source.channel or not (source.media[0].is_local and page.is_local):
        return None
    return source.media[0] if plays_in_browsers(Path(source.media[0].path)) else None


def _encode(path: Path, recording: Recording, frames: range) -> int:
    """Returns the number of frames, which is less if the recording ends."""
    if recording.source.video:
        return write_clip(path, _sounded_frames(recording, frames), _SIDE, _CRF)
    sounds = (recording.audio(part) for part in _parts(frames))
    return write_sound(path, (sound for sound in sounds if sound is not None))


def _sounded_frames(recording: Recording, frames: range) -> Iterator[SoundedFrame]:
    assert recording.source.video is not None
    with recording.source.video.local_copy() as path:
        for part in _parts(frames):
            yield from with_sound(read_frames(path, part.start, part.stop), recording.audio(part))


def _skeletons(motion: Motion, stretches: list[range]) -> Plain:
    """A piece is int16 [people, points, 2, T], as steps from frame to frame, which deflate well."""
    assert motion.layout is not None
    parts = [p for s in stretches for p in _parts(range(s.start, min(s.stop, motion.frames)))]
    bones = np.array(BONES.get(len(motion.layout), []), int).reshape(-1, 2)
    used = np.unique(bones) if len(bones) else np.arange(len(motion.layout))

    def points() -> Iterable[np.ndarray]:
        return (motion.read(part.start, part.stop)[:, :, used] for part in parts)

    seen = (each[each[..., 2] >= skeleton.VISIBLE][:, :2] for each in points())
    corners = [np.quantile(each, [0.002, 0.998], axis=0) for each in seen if len(each)]
    if not corners:
        return {}
    low, high = np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1))
    scale, pieces = _LEVELS / ((high - low).max() or 1), []
    for part, each in zip(parts, points(), strict=True):
        places = ((each[..., :2] - low) * scale).round().clip(-_LEVELS, 2 * _LEVELS)
        places[each[..., 2] < skeleton.VISIBLE] = _MISSING
        steps = np.diff(places.astype("<i2").transpose(1, 2, 3, 0), prepend=np.int16(0))
        pieces.append(_piece(part, data=_base64(zlib.compress(steps.tobytes(), 3))))
    figure = {"points": len(used), "bones": used.searchsorted(bones).tolist()}
    return {"skeletons": pieces, "figure": figure | {"size": ((high - low) * scale).tolist()}}


def _parts(frames: range) -> list[range]:
    return [frames[at : at + CHUNK_FRAMES] for at in range(0, len(frames), CHUNK_FRAMES)]


def _piece(frames: range, **content: str) -> Plain:
    return {"start": frames.start / FRAME_RATE, "end": frames.stop / FRAME_RATE, **content}


def _link(file: Location, page: Location) -> str:
    return "./" + quote(os.fsencode(os.path.relpath(file.path, page.parent.path)))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
