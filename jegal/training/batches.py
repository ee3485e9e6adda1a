"""A worker's share of each global batch, read and packed ahead of the step that needs it."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample
from jegal.models.jegal import Jegal
from jegal.settings import TrainingSettings
from jegal.training.loader import Loader
from jegal.training.step import Batch

Item = TypeVar("Item")


def collate(network: Jegal, samples: Sequence[Sample]) -> Batch:
    gestures, content = network.pack_gestures(samples), network.pack_content(samples)
    files = torch.tensor([_file_number(sample.video) for sample in samples])
    first = torch.tensor([sample.first_frame for sample in samples])
    origins = torch.stack([files, first, first + gestures.frames.counts], dim=1)
    return Batch(gestures, content, origins, frozenset(s.mark for s in samples if s.mark))


class Batches:
    """Called with an epoch and its first step, it yields each step's micro-batches."""

    def __init__(
        self,
        dataset: ClipDataset,
        network: Jegal,
        rank: int = 0,
        processes: int = 0,
        pinned: bool = False,
    ) -> None:
        self._dataset, self._rank = dataset, rank
        self.steps = 0  # of the epoch that was asked for last
        self._pairwise = network.settings.fusion.startswith("pairwise")
        network.language_model.tokenize([["a"]])  # loaded here, the processes share one tokenizer
        self.loader = Loader(
            partial(_load, dataset, network), most_passes(dataset), processes, pinned
        )

    def __call__(self, epoch: int, first_step: int) -> Iterator[list[Batch]]:
        dataset = self._dataset.for_epoch(epoch)
        self.steps = len(dataset.batches)
        steps = enumerate(dataset.batches[first_step:], first_step)
        return self.loader(self._tasks(batch, dataset, step) for step, batch in steps)

    def _tasks(self, batch: Sequence[int], dataset: ClipDataset, step: int) -> list[np.ndarray]:
        parts = micro_batches(batch, dataset.settings, self._rank, dataset.workers)
        tasks = [dataset.plan[list(indices)] for indices in parts]
        for rows in tasks if self._pairwise else ():
            # Pairwise fusion trains on text in one step and on audio in the next.
            audio = dataset.columns.has_audio[rows["track"]] & ((dataset.epoch + step) % 2 == 1)
            rows["text"], rows["audio"] = ~audio, audio
        return tasks


def _load(dataset: ClipDataset, network: Jegal, rows: np.ndarray) -> Batch:
    return collate(network, dataset.samples(rows))


def most_passes(dataset: ClipDataset) -> int:
    """The micro-batches that a worker has in a full step."""
    batch = range(max(dataset.settings.batch_size, dataset.workers))
    return len(micro_batches(batch, dataset.settings, 0, dataset.workers))


def micro_batches(
    batch: Sequence[Item], settings: TrainingSettings, rank: int, workers: int
) -> list[Sequence[Item]]:
    own = batch[rank::workers]
    # Batch norm synchronises the workers in every pass, so all take the same number of passes.
    largest = -(-len(batch) // workers)
    wanted = -(-largest // (settings.micro_batch_size or largest))
    passes = min(wanted, len(batch) // workers)
    return [own[index::passes] for index in range(passes)]


def _file_number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
