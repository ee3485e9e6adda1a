"""Reading clips' data from storage."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.reading import read_stored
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


class SampleReader:
    def __init__(self, root: Location, backbone: str | None) -> None:
        """With the identity of a `backbone`, samples hold its features and not keypoints."""
        self._read = lru_cache(_CACHED_TRACKS)(partial(read_stored, root, backbone=backbone))
        self._map = map if root.is_local else ThreadPoolExecutor(_REMOTE_READS).map

    def __call__(self, clips: Sequence[Clip]) -> list[Sample]:
        return list(self._map(self._sample, clips))

    def _sample(self, clip: Clip) -> Sample:
        visual, audio, text = self._read(clip.track.source, clip.track.row)
        sounding = slice(clip.first * SAMPLES_PER_FRAME, clip.stop * SAMPLES_PER_FRAME)
        return Sample(
            visual=visual[clip.first : clip.stop] if clip.visual else None,
            spans=clip.track.spans[clip.words] - clip.first,
            text=text[clip.words] if clip.text else None,
            audio=audio[sounding] if clip.audio and audio is not None else None,
        )
