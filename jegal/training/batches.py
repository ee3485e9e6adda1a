"""A worker's share of each global batch, read and packed ahead of the step that needs it."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch

from jegal.corpus.clips import Clip, epoch_batches
from jegal.corpus.reading import Track
from jegal.models.inputs import Sample
from jegal.models.jegal import Jegal
from jegal.settings import TrainingSettings
from jegal.training.step import MicroBatch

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
        with ThreadPoolExecutor(1) as loader:
            ahead: deque[Future[list[MicroBatch]]] = deque()
            for batch in batches[first_step:]:
                ahead.append(loader.submit(self.share, batch))
                if len(ahead) > _STEPS_AHEAD:
                    yield ahead.popleft().result()
            for waiting in ahead:
                yield waiting.result()

    def share(self, batch: Sequence[Clip]) -> list[MicroBatch]:
        own = batch[self.rank :: self.workers]
        # Batch norm joins the workers in every pass, so all take the same number of passes.
        largest = -(-len(batch) // self.workers)
        wanted = -(-largest // (self.settings.micro_batch_size or largest))
        passes = min(wanted, len(batch) // self.workers)
        return [self._pack(own[index::passes]) for index in range(passes)]

    def _pack(self, clips: Sequence[Clip]) -> MicroBatch:
        samples = self.read(clips)
        moments = [
            (_number(c.track.video), c.track.first + c.first, c.track.first + c.stop) for c in clips
        ]
        packed = self.network.pack_gestures(samples), self.network.pack_content(samples)
        return MicroBatch(*packed, torch.tensor(moments))


def _number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
