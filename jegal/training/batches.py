"""A worker's share of each global batch, read and packed ahead of the step that needs it."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample
from jegal.models.jegal import Jegal
from jegal.settings import TrainingSettings
from jegal.training.step import Batch

Item = TypeVar("Item")
_STEPS_AHEAD = 2


def collate(network: Jegal, samples: Sequence[Sample]) -> Batch:
    gestures, content = network.pack_gestures(samples), network.pack_content(samples)
    files = torch.tensor([_file_number(sample.video) for sample in samples])
    first = torch.tensor([sample.first_frame for sample in samples])
    origins = torch.stack([files, first, first + gestures.frames.counts], dim=1)
    return Batch(gestures, content, origins, frozenset(s.mark for s in samples if s.mark))


@dataclass(frozen=True)
class Batches:
    dataset: ClipDataset
    network: Jegal
    rank: int = 0

    def __call__(self, epoch: int, first_step: int) -> Iterator[list[Batch]]:
        dataset = self.dataset.for_epoch(epoch)
        if self.network.settings.fusion.startswith("pairwise"):
            _alternate_modalities(dataset)
        return read_ahead(self.share, dataset.batches[first_step:], dataset)

    def share(self, batch: Sequence[int], dataset: ClipDataset) -> list[Batch]:
        """This worker's micro-batches of one global batch."""
        parts = micro_batches(batch, dataset.settings, self.rank, dataset.workers)
        return [collate(self.network, dataset.__getitems__(indices)) for indices in parts]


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
    # Batch norm synchronises the workers in every pass, so all take the same number of passes.
    largest = -(-len(batch) // workers)
    wanted = -(-largest // (settings.micro_batch_size or largest))
    passes = min(wanted, len(batch) // workers)
    return [own[index::passes] for index in range(passes)]


def _alternate_modalities(dataset: ClipDataset) -> None:
    """Pairwise fusion trains on text in one step and on audio in the next."""
    clips = dataset.clips
    for step, batch in enumerate(dataset.batches):
        for index in batch:
            audio = (dataset.epoch + step) % 2 == 1 and clips[index].track.has_audio
            clips[index] = clips[index]._replace(text=not audio, audio=audio)


def _file_number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
