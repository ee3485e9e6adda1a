"""Reading clips' data from storage."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.format import features_file
from jegal.corpus.overlap import mark
from jegal.corpus.reading import layout_of, read_features, read_stored
from jegal.keypoints.dropout import drop_points
from jegal.keypoints.layouts import Layout, select
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.storage import Location

_CACHED_TRACKS = 400  # at most about 1 GB
_REMOTE_READS = 16  # at once, to hide the latency of S3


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
        self._audio_features = lru_cache(_CACHED_TRACKS)(partial(_stored, root, audio_encoder))
        self._read = lru_cache(_CACHED_TRACKS)(partial(read_stored, root))
        self._layout = cache(partial(layout_of, root))
        self._root, self._features, self._audio_encoder = root, features, audio_encoder

    def __reduce__(self) -> tuple[type, tuple]:
        """A DataLoader's worker starts with an empty cache."""
        return type(self), (self._root, self._features, self._audio_encoder)

    @property
    def is_remote(self) -> bool:
        return not self._root.is_local

    def __call__(self, clips: Sequence[Clip]) -> list[Sample]:
        if self._root.is_local:
            return list(map(self._sample, clips))
        with ThreadPoolExecutor(_REMOTE_READS) as pool:  # a kept pool would not survive a fork
            return list(pool.map(self._sample, clips))

    def _sample(self, clip: Clip) -> Sample:
        track = clip.track
        visual, audio, text = self._read(track.source, track.row, self._features)
        audio_span = slice(clip.first * SAMPLES_PER_FRAME, clip.stop * SAMPLES_PER_FRAME)
        frames = visual[clip.first : clip.stop] if clip.visual else None
        stored = self._audio_features(track.source, track.row) if clip.audio else None
        return Sample(
            visual=frames,
            layout=None if frames is None else self._layout(frames.shape[1:]),
            video=track.video,
            first_frame=track.first + clip.first,
            speaker=track.speaker,
            mark=mark(track.fingerprint, track.first, track.first + track.frames),
            spans=track.spans[clip.words] - clip.first,
            text=text[clip.words] if clip.text else None,
            audio=audio[audio_span] if clip.audio and audio is not None else None,
            audio_features=None if stored is None else stored[clip.first : clip.stop],
        )


def _stored(root: Location, encoder: str | None, source: str, row: int) -> np.ndarray | None:
    if encoder is None or not features_file(root, encoder, source).exists():
        return None
    return read_features(root, encoder, source, row)
