"""Reading clips' data from storage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from jegal.background import concurrently
from jegal.corpus.cache import shared_cache
from jegal.corpus.clips import Clip
from jegal.corpus.overlap import mark
from jegal.corpus.track_data import TrackReader
from jegal.keypoints.dropout import drop_points
from jegal.keypoints.layouts import Layout, select
from jegal.storage import Location

_REMOTE_READS = 64  # at once, to hide the latency of S3


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One clip. What is None is absent, or has been dropped."""

    visual: np.ndarray | None = None  # keypoints [T, K, 3] or features [T, D]
    spans: np.ndarray | None = None  # [W, 2], each word's frames in the clip, half open
    text: Sequence[str] | None = None  # the W words
    audio: np.ndarray | None = None  # int16, starting at the clip's first frame
    audio_features: np.ndarray | None = None  # a frozen encoder's [T, D] of that, if stored
    layout: Layout | None = None  # of the keypoints, unless they are in the network's own
    video: str = ""  # the file that it was cut from
    first_frame: int = 0  # in that file, at 25 frames/s
    speaker: str | None = None
    mark: str | None = None  # what a model trained on its track records: see overlap.py

    def visual_in(self, layout: Layout | None) -> np.ndarray:
        """`visual`, with its keypoints matched by name to a network's `layout`."""
        visual = np.asarray(self.visual)
        return select(visual, self.layout or layout, layout) if layout else visual

    def with_points_dropped(self, probability: float, seed: int) -> "Sample":
        if self.visual is None or self.layout is None:
            return self
        rng = np.random.default_rng(seed)
        return replace(self, visual=drop_points(self.visual, self.layout, probability, rng))


class SampleReader:
    def __init__(
        self, root: Location, features: str | None, audio_encoder: str | None = None
    ) -> None:
        """`features` names the stored features, or the crops, to read in place of keypoints.

        `audio_encoder` names the stored features of the sound, which are read where they exist.
        """
        self._reader = TrackReader(root)
        self._root, self._features, self._audio_encoder = root, features, audio_encoder

    @property
    def is_remote(self) -> bool:
        return not self._root.is_local

    def __call__(self, clips: Sequence[Clip]) -> list[Sample]:
        if not self.is_remote:
            return list(map(self._sample, clips))
        return concurrently(self._sample, clips, _REMOTE_READS)

    @contextmanager
    def caching(self, limit_bytes: int) -> Iterator[None]:
        """Keep tracks on the local disk, for this process and those that it forks in the block."""
        with shared_cache(limit_bytes) as self._reader.cache:
            try:
                yield
            finally:
                self._reader.cache = None

    def _sample(self, clip: Clip) -> Sample:
        track, frames, stored = clip.track, range(clip.first, clip.stop), None
        # Dropped sound is cached too, or a later epoch would have to fetch it.
        heard = clip.audio or bool(self._reader.cache and self._reader.cache.has_room)
        visual, audio = self._reader.motion_and_audio(
            track, frames, motion=clip.visual and not self._features, audio=heard
        )
        if clip.visual and self._features:
            visual = self._reader.visual(track, frames, self._features)
        if heard and self._audio_encoder:
            stored = self._reader.features(track, frames, self._audio_encoder)
        return Sample(
            visual=visual,
            layout=None if visual is None else self._reader.layout(visual.shape[1:]),
            video=track.video,
            first_frame=track.first + clip.first,
            speaker=track.speaker,
            mark=mark(track.fingerprint, track.first, track.first + track.frames),
            spans=track.spans[clip.words] - clip.first,
            text=track.text[clip.words] if clip.text else None,
            audio=audio if clip.audio else None,
            audio_features=stored if clip.audio else None,
        )
