"""A worker's share of each global batch, read and packed ahead of the step that needs it."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from jegal.corpus.clips import Clip, epoch_batches
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.models.jegal import Jegal
from jegal.settings import TrainingSettings
from jegal.training.step import MicroBatch

Item = TypeVar("Item")
_STEPS_AHEAD = 2


@dataclass(frozen=True, kw_only=True)
class Batches:
    tracks: Sequence[Track]
    read: Callable[[Sequence[Clip]], list[Sample]]
    network: Jegal
    settings: TrainingSettings
    rank: int = 0
    workers: int = 1

    def __call__(self, epoch: int, first_step: int) -> Iterator[list[MicroBatch]]:
        batches = epoch_batches(self.tracks, self.settings, epoch, self.workers)
        if self.network.settings.fusion.startswith("pairwise"):
            batches = [_one_modality(batch, epoch + step) for step, batch in enumerate(batches)]
        return read_ahead(self.share, batches[first_step:])

    def share(self, batch: Sequence[Clip]) -> list[MicroBatch]:
        parts = micro_batches(batch, self.settings, self.rank, self.workers)
        return [self._pack(clips) for clips in parts]

    def _pack(self, clips: Sequence[Clip]) -> MicroBatch:
        samples = self.read(clips)
        moments = [
            (_number(c.track.video), c.track.first + c.first, c.track.first + c.stop) for c in clips
        ]
        packed = self.network.pack_gestures(samples), self.network.pack_content(samples)
        return MicroBatch(*packed, torch.tensor(moments))


def read_ahead(read: Callable[..., Item], batches: Sequence[Any], *more: Any) -> Iterator[Item]:
    with ThreadPoolExecutor(1) as loader:
        ahead: deque[Future[Item]] = deque()
        for batch in batches:
            ahead.append(loader.submit(read, batch, *more))
            if len(ahead) > _STEPS_AHEAD:
                yield ahead.popleft().result()
        for waiting in ahead:
            yield waiting.result()


def micro_batches(
    batch: Sequence[Item], settings: TrainingSettings, rank: int, workers: int
) -> list[Sequence[Item]]:
    own = batch[rank::workers]
    # Batch norm joins the workers in every pass, so all take the same number of passes.
    largest = -(-len(batch) // workers)
    wanted = -(-largest // (settings.micro_batch_size or largest))
    passes = min(wanted, len(batch) // workers)
    return [own[index::passes] for index in range(passes)]


def _one_modality(batch: list[Clip], turn: int) -> list[Clip]:
    """The gesture-text and gesture-audio losses take turns."""
    heard = [turn % 2 == 1 and clip.track.has_audio for clip in batch]
    return [clip._replace(text=not h, audio=h) for clip, h in zip(batch, heard, strict=True)]


def _number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
