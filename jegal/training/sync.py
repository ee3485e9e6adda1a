"""GestSync's batches and step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.epochs import draw_sync_epoch
from jegal.losses.sync import sync_losses, window_scores
from jegal.models.gestsync.augmentation import Augmentation, augment, draw_augmentation
from jegal.models.gestsync.base import SyncNetwork, around
from jegal.models.precision import autocast
from jegal.settings import Settings, SyncSettings
from jegal.training.batch_norm import fixed_groups, pooled_statistics
from jegal.training.batches import micro_batches, most_passes
from jegal.training.loader import Loader
from jegal.training.replica import Replica
from jegal.training.step import StepContext, StepResult


class SyncBatch(NamedTuple):
    visual: Tensor  # [N, T, ...], as the network prepared them
    audio: Tensor  # int16 [N, 640 T]
    augmentation: Augmentation
    weight: float  # of each clip in the global batch's mean

    def inputs(self, network: SyncNetwork, settings: SyncSettings) -> tuple[Tensor, Tensor]:
        """The augmented clips and the sound's description, computed on the batch's device."""
        return augment(self.visual, self.augmentation, settings), network.describe_sound(self.audio)


class SyncBatches:
    """Like `Batches`, but GestSync needs no words, so it cuts clips of its own from the tracks."""

    def __init__(
        self,
        dataset: ClipDataset,
        network: SyncNetwork,
        settings: Settings,
        rank: int = 0,
        processes: int = 0,
        pinned: bool = False,
    ) -> None:
        self._dataset, self._settings, self._rank = dataset, settings, rank
        self.steps = 0  # of the epoch that was asked for last
        load = partial(_load, dataset, network, settings.sync)
        self.loader = Loader(load, most_passes(dataset), processes, pinned)

    def __call__(self, epoch: int, first_step: int) -> Iterator[list[SyncBatch]]:
        tracks, workers = self._dataset.columns, self._dataset.workers
        plan, batches = draw_sync_epoch(tracks, self._settings, epoch, workers)
        self.steps = len(batches)
        return self.loader(self._tasks(plan[batch]) for batch in batches[first_step:])

    def _tasks(self, rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
        training, workers, count = self._settings.training, self._dataset.workers, len(rows)
        if self._settings.sync.network == "paper":
            groups = fixed_groups(count, training.micro_batch_size, self._rank, workers)
            return [(rows[list(places)], weight) for places, weight in groups]
        parts = micro_batches(range(count), training, self._rank, workers)
        return [(rows[list(places)], 1 / count) for places in parts]


def _load(
    dataset: ClipDataset,
    network: SyncNetwork,
    settings: SyncSettings,
    task: tuple[np.ndarray, float],
) -> SyncBatch:
    """The task holds a micro-batch's rows of the plan, and the weight of each."""
    rows, weight = task
    samples = dataset.samples(rows)
    visual = torch.stack([network.prepare(s.visual_in(network.layout)) for s in samples])
    rngs = [np.random.default_rng([seed, 1]) for seed in rows["seed"].tolist()]
    return SyncBatch(
        visual=visual,
        audio=torch.from_numpy(np.stack([np.asarray(sample.audio) for sample in samples])),
        augmentation=draw_augmentation(visual, network.layout, settings, rngs),
        weight=weight,
    )


def sync_gradients(
    replica: Replica[SyncNetwork],
    parts: Sequence[SyncBatch],
    settings: Settings,
    context: StepContext,
) -> StepResult:
    """Negatives come from each clip itself, so the parts' gradients simply add up."""
    replica.network.zero_grad(set_to_none=True)
    losses, clips = [], 0
    with pooled_statistics(replica.network) as counting:
        for index, part in enumerate(parts):
            torch.manual_seed(context.seed + index)
            counting(part.weight * len(part.visual))
            with replica.accumulating(index, len(parts)):
                loss = replica(_sync_loss, part, settings.sync, context)
                replica.scaled(loss).backward()
            losses.append(loss.detach())
            clips += len(part.visual) if part.weight else 0
    return StepResult({"loss": torch.stack(losses).sum()}, clips)


def _sync_loss(
    network: SyncNetwork, part: SyncBatch, sync: SyncSettings, context: StepContext
) -> Tensor:
    visual, sound = part.inputs(network, sync)
    frames = torch.arange(visual.shape[1], device=sound.device)
    centres = frames[sync.margin_frames : -sync.margin_frames : sync.stride_frames]
    dense = network.span_frames > 1
    with autocast(sound.device, context.dtype):
        motion = network.encode_motion(visual, frames if dense else centres)
        audio = network.encode_audio(sound, frames if dense else centres)
    places = centres if dense else frames[: len(centres)]
    motion, audio = (
        around(F.normalize(vectors.float(), dim=-1), places, network.span_frames)
        for vectors in (motion, audio)
    )
    # During the warm-up all body parts are averaged, so that each gets a gradient.
    scores = window_scores(motion, audio, best_part=not context.warmup_left)
    present = scores.new_ones(scores.shape[:2], dtype=torch.bool)
    losses = sync_losses(scores * network.similarity_scale, centres, sync.gap_frames, present)
    return part.weight * losses.sum()
