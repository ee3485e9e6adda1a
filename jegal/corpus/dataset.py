"""A split's clips as a map-style Dataset, for the trainer and for a user's own loop."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from torch.utils.data import Dataset

from jegal.corpus.clips import Clip, Epoch, draw_epoch
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.settings import TrainingSettings


@dataclass(frozen=True, eq=False)
class ClipDataset(Dataset[Sample]):
    """One epoch's clips. They are cut at random word boundaries, fixed by the seed and the epoch.

    Each is read from the corpus when it is asked for.
    """

    tracks: Sequence[Track] = field(repr=False)
    read: Callable[[Sequence[Clip]], list[Sample]] = field(repr=False)
    settings: TrainingSettings = field(repr=False)
    epoch: int = 0
    augment: bool = False  # drop parts of the clips at random, as training does
    workers: int = 1  # each of `batches` has at least one clip for each

    def for_epoch(self, epoch: int) -> "ClipDataset":
        """The same tracks, cut anew. The number of clips may differ."""
        return replace(self, epoch=epoch)

    @property
    def clips(self) -> list[Clip]:
        """Where each clip lies in its track. Nothing is read for this."""
        return self._drawn.clips

    @property
    def batches(self) -> list[list[int]]:
        """The trainer's shuffled batches of clips of similar length, for a `batch_sampler`."""
        return self._drawn.batches

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """A DataLoader asks for a whole batch this way, so that S3 is read in parallel."""
        samples = self.read([self.clips[operator.index(index)] for index in indices])
        if not self.augment:
            return samples
        # Seeded by the clip, so neither the number of workers nor a resume changes anything.
        rngs = (
            np.random.default_rng([self.settings.seed, self.epoch, 1, i % len(self)])
            for i in indices
        )
        share = self.settings.keypoint_drop
        return [s.with_points_dropped(share, rng) for s, rng in zip(samples, rngs, strict=True)]

    @cached_property
    def _drawn(self) -> Epoch:
        unchanged = {} if self.augment else {"modality_drop": 0}
        settings = self.settings.model_copy(update=unchanged)
        return draw_epoch(self.tracks, settings, self.epoch, self.workers)
