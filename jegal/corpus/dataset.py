"""A split's clips as a map-style Dataset, for the trainer and for a user's own loop."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from torch.utils.data import Dataset

from jegal.corpus.clips import Clip
from jegal.corpus.epochs import Epoch, TrackList, draw_epoch, with_columns
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track, Tracks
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
    def plan(self) -> np.ndarray:
        """A row for each clip, which says where it lies in its track. Nothing is read for this."""
        return self._drawn.plan

    @property
    def batches(self) -> Sequence[list[int]]:
        """The trainer's shuffled batches of clips of similar length, for a `batch_sampler`."""
        return self._drawn.batches

    def __len__(self) -> int:
        return len(self.plan)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """A DataLoader asks for a whole batch this way, so that S3 is read in parallel."""
        return self.samples(self.plan[list(map(operator.index, indices))])

    def clips(self, rows: np.ndarray) -> list[Clip]:
        """What `rows` of any epoch's `plan` stand for."""
        tracks = self.columns.take(rows["track"])
        return [
            Clip(track, first, stop, slice(first_word, stop_word), text, audio)
            for track, (_, first, stop, first_word, stop_word, _, text, audio) in zip(
                tracks, rows.tolist(), strict=True
            )
        ]

    def samples(self, rows: np.ndarray) -> list[Sample]:
        """A row holds its clip's seed, so neither the process that reads it nor a resume counts."""
        samples = self.read(self.clips(rows))
        if not self.augment:
            return samples
        share, seeds = self.settings.keypoint_drop, rows["seed"].tolist()
        return [s.with_points_dropped(share, seed) for s, seed in zip(samples, seeds, strict=True)]

    @cached_property
    def columns(self) -> Tracks | TrackList:
        """`tracks`, with their lengths and words as arrays."""
        return with_columns(self.tracks)

    @cached_property
    def _drawn(self) -> Epoch:
        unchanged = {} if self.augment else {"modality_drop": 0}
        settings = self.settings.model_copy(update=unchanged)
        return draw_epoch(self.columns, settings, self.epoch, self.workers)
