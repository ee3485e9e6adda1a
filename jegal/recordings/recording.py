"""The one route from a recording to person tracks.

Preprocessing, every tool and every benchmark open a `Recording`, so one rule holds for gaps, cuts,
masks and sound.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jegal.errors import JegalError
from jegal.keypoints.layouts import MEDIAPIPE, Layout, is_named
from jegal.keypoints.reading import Motion, open_motion
from jegal.media.audio import is_silent
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME, to_frames
from jegal.media.video import probe, read_frames
from jegal.recordings import lengths
from jegal.recordings.keypoint_tracks import keypoint_tracks
from jegal.recordings.source import Source
from jegal.recordings.speech import Speech, find_speech, given_transcript, note_once, source_audio
from jegal.recordings.tracks import Chunk, PersonTrack
from jegal.recordings.video_tracks import VideoTracks
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location
from jegal.tracking.reidentification import person_label

if TYPE_CHECKING:
    from jegal.tracking.tracker import PersonTracker

log = logging.getLogger(__name__)

CHUNK_FRAMES = 3000
_ENDLESS = 2**40
_ASSUMED_RATE = (
    f"A .npy file without sound is taken to have {FRAME_RATE} frames/s: give --fps if it has not."
)


@dataclass(frozen=True)
class View:
    """How a model or a corpus needs its recordings to be read. It holds the tracker's networks."""

    hands: bool = True
    layout: Layout | None = MEDIAPIPE
    crops: bool = False  # whether masked crops will be read
    stride: int | None = None  # frames between poses; by default, 2 with hands and 4 without

    @cached_property
    def tracker(self) -> "PersonTracker":
        from jegal.tracking.tracker import PersonTracker  # keypoints need no vision libraries

        return PersonTracker(self.hands, self.stride, self.crops)


class Recording:
    """A source with its sidecars, on one clock. Opening it refuses files that do not fit together.

    `array` and `samples` stand in for the source's own motion and sound. The array holds keypoints,
    features, or masked crops. With `cropped`, the whole video is one track without keypoints.
    `slack_frames` lets the sound differ in length by more than usual. Without `needs_sound`, a
    sound that cannot be used is left out with a note.

    Ask for chunks in order of time: whoever reappears at the same place and size keeps their label.
    """

    def __init__(
        self,
        source: Source,
        view: View | None = None,
        *,
        array: np.ndarray | None = None,
        samples: np.ndarray | None = None,
        cropped: bool = False,
        slack_frames: int = 0,
        needs_sound: bool = True,
    ) -> None:
        self.source, self._view, self._samples = source, view or View(), samples
        self.name = source.name
        start, end = source.start or 0, math.inf if source.end is None else source.end
        if not 0 <= start < end:
            raise JegalError(f"{self.name}: `start` must be 0 or more, and before `end`")
        # From the source's start to its end, which the recording itself may not reach.
        self.frames = range(to_frames(start), _ENDLESS if end == math.inf else to_frames(end))
        if not self.frames:
            raise JegalError(
                f"the start and the end are less than a frame, 1/{FRAME_RATE} s, apart"
            )
        self.motion: Motion | None = None
        self.expected_frames: int | None = None  # exact for motion; a video's header can be wrong
        self.has_audio = False
        self._masked = array if array is not None and _holds_pictures(array) else None
        self._cropped, self._needs_sound, self._is_file = cropped, needs_sound, array is None
        self._open_motion(array)
        self._open_sound(max(slack_frames, lengths.SLACK_FRAMES))

    def audio(self, frames: range) -> np.ndarray | None:
        """The int16 samples under `frames`, or None if there is no sound. It may end early."""
        if self._samples is not None:
            return self._samples[frames.start * SAMPLES_PER_FRAME : frames.stop * SAMPLES_PER_FRAME]
        if not self.has_audio:
            return None
        try:
            return source_audio(self.source, frames.start, frames.stop)
        except JegalError as error:
            if self._needs_sound or self.source.channel is not None:
                raise
            note_once(f"The sound is not used. {error}.")
            self.has_audio = False
            return None

    def is_silent(self) -> bool:
        """Whether it has a sound that is silent throughout."""
        if self._samples is not None:
            return not self._samples.any()
        if not self.has_audio or not (file := self.source.audio or self.source.video):
            return False
        with file.local_copy() as path:
            return is_silent(path, self.source.channel)

    def require_sound(self) -> None:
        if not self.has_audio:
            raise JegalError(f"{self.name} has no sound: give a sound file with --audio")
        self.warn_if_silent()

    def warn_if_silent(self) -> None:
        if self.is_silent():
            log.warning("The sound of %s is silent throughout.", self.name)

    def check_transcript(self) -> None:
        """Refuse a transcript whose word times belong to a longer recording."""
        transcript = given_transcript(self.source)
        if transcript and transcript.words and self.source.end is None:
            lengths.check_words(self.name, self.expected_frames, transcript.words)

    def speech(self, transcriber: Transcriber) -> Speech:
        self.check_transcript()
        self.warn_if_silent()
        return find_speech(self.source, transcriber)

    def chunks(self, margin: int = 0) -> Iterator[Chunk]:
        """From the source's start to its end, two minutes at a time.

        Tracks reach `margin` frames further on each side. A short end joins the chunk before it.
        """
        first, last = self.frames.start, self.frames.stop
        while first < last:
            stop = last if last < first + CHUNK_FRAMES + margin else first + CHUNK_FRAMES
            chunk, reached = self._chunk(range(first, stop), margin)
            if reached < stop + margin:  # the recording has ended
                stop = last = min(last, reached)
                if stop <= self.frames.start:
                    raise JegalError(
                        f"the start, {first / FRAME_RATE:g} s, is past the end of {self.name}"
                    )
                if stop > chunk.frames.stop:
                    chunk = self.chunk(range(first, stop), margin)
            if chunk.frames:
                yield chunk
            first = stop

    def chunk(self, frames: range, margin: int = 0) -> Chunk:
        """One range, held in memory whole. A frame's track does not depend on the range."""
        return self._chunk(frames, margin)[0]

    def _chunk(self, frames: range, margin: int) -> tuple[Chunk, int]:
        """The chunk, and the frame at which its margin or the recording ends."""
        widened = range(max(0, frames.start - margin), frames.stop + margin)
        if self.motion is not None:
            if self._rate_is_assumed and not self.has_audio and self._is_file:
                note_once(_ASSUMED_RATE)
            found = keypoint_tracks(self.motion, widened)
        elif self._masked is not None or self._cropped:
            found = self._cropped_track(widened)
        else:
            found = self._video_tracks.chunk(widened)
        kept = range(frames.start, max(frames.start, min(frames.stop, found.frames.stop)))
        gaps = ((max(a, kept.start), min(b, kept.stop), why) for a, b, why in found.gaps)
        tracks = sorted(found.tracks, key=lambda track: track.first)
        return Chunk(kept, tracks, tuple(g for g in gaps if g[0] < g[1])), found.frames.stop

    def _open_motion(self, array: np.ndarray | None) -> None:
        source = self.source
        given = array if array is not None else source.keypoints or source.features
        if self._masked is not None:
            self.expected_frames = len(self._masked)
        elif given is not None:
            layout = self._view.layout
            self.motion = open_motion(
                given,
                fps=source.fps,
                layout=source.layout,
                frame_size=source.frame_size,
                coordinates=source.coordinates,
                up=source.up,
                unnamed_points=len(layout) if layout and not is_named(layout) else None,
            )
            self.expected_frames = self.motion.frames
            if source.keypoints and self.motion.layout is None:
                raise JegalError(
                    f"{self.name}: holds one row of values a frame, which are features; keypoints "
                    "are numbers [frames, points, 3]"
                )
        elif source.video:
            with source.video.as_file().local_copy() as path:
                info = probe(path)
            if not info.has_video:
                raise JegalError(f"{source.video.name}: the file has sound but no video")
            self.expected_frames, self.has_audio = info.frames, info.has_audio

    def _open_sound(self, slack: int) -> None:
        if self._samples is not None:
            self._check_length(len(self._samples) // SAMPLES_PER_FRAME, slack)
        elif self.source.audio:
            file, heard = self.source.audio.as_file(), None
            try:
                heard = _sound_frames(file)
                self._check_length(heard, slack)
            except JegalError as error:
                if self._needs_sound or (heard and self._rate_is_assumed):
                    raise  # with no stated rate, the motion may be what is wrong
                note_once(f"{file.name} is not used. {error}.")
                self.source = replace(self.source, audio=None)
                return
        else:
            return
        self.has_audio = True

    @property
    def _rate_is_assumed(self) -> bool:
        return self.motion is not None and not self.motion.rate_stated

    def _check_length(self, heard: int | None, slack: int) -> None:
        frames = self.expected_frames
        if not frames or not heard:
            return
        if self._rate_is_assumed:
            lengths.check_rate(self.name, frames, heard, slack)
        elif self.source.end is None and not lengths.agree(frames, heard, slack):
            if self.source.video:  # its header may be what is wrong
                frames = self._count_frames(range(_ENDLESS))
            lengths.check_sound(self.name, frames, heard, slack)

    def _count_frames(self, frames: range) -> int:
        assert self.source.video is not None
        with self.source.video.local_copy() as path:
            return sum(1 for _ in read_frames(path, frames.start, frames.stop))

    @cached_property
    def _video_tracks(self) -> VideoTracks:
        assert self.source.video is not None
        return VideoTracks(self.source.video, lambda: self._view.tracker, bool(self.source.cropped))

    def _cropped_track(self, frames: range) -> Chunk:
        """Pictures that are already one person's crop are one track, with no keypoints."""
        masked = self._masked
        count = self._count_frames(frames) if masked is None else len(masked[_slice(frames)])
        track = PersonTrack(
            person=person_label(0),
            first=frames.start,
            motion=np.zeros((count, 0), np.float32),
            crops=self._given_crops,
        )
        return Chunk(frames[:count], [track] if count else [])

    def _given_crops(self, frames: range, _steady_mask: bool) -> Iterator[np.ndarray]:
        if self._masked is not None:
            yield from self._masked[_slice(frames)]
            return
        from jegal.tracking.crops import masked_frames

        assert self.source.video is not None
        with self.source.video.local_copy() as path:
            yield from masked_frames(path, self._view.tracker, frames.start, frames.stop)


def _sound_frames(file: Location) -> int | None:
    """The length of a sound file, if its header gives one."""
    with file.local_copy() as path:
        info = probe(path)
    if not info.has_audio:
        raise JegalError(f"{file.name}: the file has no sound")
    return info.frames


def _holds_pictures(array: np.ndarray) -> bool:
    """Several people's keypoints have four axes too, but their second axis is much shorter."""
    return array.ndim == 4 and array.shape[1] > 100


def _slice(frames: range) -> slice:
    return slice(frames.start, frames.stop)
