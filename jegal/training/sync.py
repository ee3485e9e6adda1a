"""GestSync's batches and step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.corpus.clips import Clip, sync_batches
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.losses.sync import sync_losses, window_scores
from jegal.models.gestsync.base import SyncNetwork, around, prepare_sound
from jegal.models.precision import autocast
from jegal.settings import Settings
from jegal.training.batches import micro_batches, read_ahead
from jegal.training.step import StepContext, sum_over_workers


class SyncBatch(NamedTuple):
    visual: Tensor  # [N, T, ...]
    mel: Tensor  # [N, 4T, 80]
    weight: Tensor  # of each clip in the global batch's mean


@dataclass(frozen=True, kw_only=True)
class SyncBatches:
    tracks: Sequence[Track]
    read: Callable[[Sequence[Clip]], list[Sample]]
    network: SyncNetwork
    settings: Settings
    rank: int = 0
    workers: int = 1

    def __call__(self, epoch: int, first_step: int) -> Iterator[list[SyncBatch]]:
        batches = sync_batches(self.tracks, self.settings, epoch, self.workers)
        return read_ahead(self.share, list(enumerate(batches))[first_step:], epoch)

    def share(self, numbered: tuple[int, list[Clip]], epoch: int) -> list[SyncBatch]:
        step, batch = numbered
        training, parts = self.settings.training, []
        for places in micro_batches(range(len(batch)), training, self.rank, self.workers):
            samples = self.read([batch[place] for place in places])
            # Seeded by the place in the global batch, so the number of workers changes nothing.
            rngs = (np.random.default_rng([training.seed, epoch, step, p]) for p in places)
            visuals = [
                self._augmented(sample, rng) for sample, rng in zip(samples, rngs, strict=True)
            ]
            mels = [prepare_sound(np.asarray(sample.audio)) for sample in samples]
            weight = torch.tensor(1 / len(batch))
            parts.append(SyncBatch(torch.stack(visuals), torch.stack(mels), weight))
        return parts

    def _augmented(self, sample: Sample, rng: np.random.Generator) -> Tensor:
        sample = sample.with_points_dropped(self.settings.training.keypoint_drop, rng)
        return self.network.prepare(sample.visual_in(self.network.layout), rng)


def sync_gradients(
    network: SyncNetwork, parts: Sequence[SyncBatch], settings: Settings, context: StepContext
) -> dict[str, Tensor]:
    """Negatives come from each clip itself, so the parts' gradients simply add up."""
    network.zero_grad(set_to_none=True)
    sync, total = settings.sync, torch.zeros((), device=parts[0].mel.device)
    for index, (visual, mel, weight) in enumerate(parts):
        torch.manual_seed(context.seed + index)
        frames = torch.arange(visual.shape[1], device=mel.device)
        centres = frames[sync.margin_frames : -sync.margin_frames : sync.stride_frames]
        dense = network.span_frames > 1
        with autocast(mel.device, context.dtype):
            motion = network.encode_motion(visual, frames if dense else centres)
            audio = network.encode_audio(mel, frames if dense else centres)
        places = centres if dense else frames[: len(centres)]
        motion, audio = (
            around(F.normalize(vectors.float(), dim=-1), places, network.span_frames)
            for vectors in (motion, audio)
        )
        # During the warm-up all body parts are averaged, so that each gets a gradient.
        scores = window_scores(motion, audio, best_part=not context.warmup_left)
        present = scores.new_ones(scores.shape[:2], dtype=torch.bool)
        losses = sync_losses(scores * network.similarity_scale, centres, sync.gap_frames, present)
        (loss := weight * losses.sum()).backward()
        total += loss.detach()
    return {"loss": sum_over_workers(network, total[None])[0]}
