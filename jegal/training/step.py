"""One step's gradients: the same for any number of workers or micro-batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from jegal.losses import Embedded, named_losses
from jegal.losses.gather import is_distributed
from jegal.losses.sync import sync_losses, window_scores
from jegal.models.gestsync.base import around
from jegal.models.inputs import ContentBatch, GestureBatch, to_device
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.models.precision import autocast
from jegal.settings import LossSettings, Settings

_FIRST_TEMPERATURE = 1.0
# The frame-level loss's windows, in frames. The audio CNN can tell that it is near a clip's end.
_SPAN, _STRIDE, _GAP = 15, 3, 6
_MARGIN = _SPAN // 2 + 4


class Batch(NamedTuple):
    """Clips packed end to end, as the network takes them."""

    gestures: GestureBatch
    content: ContentBatch
    origins: Tensor  # as in `Embedded`
    marks: frozenset[str]  # of the clips' tracks, as in `Sample`

    def to(self, device: torch.device | str) -> "Batch":
        return to_device(self, torch.device(device))


class StepContext(NamedTuple):
    """What the loop decides about a step."""

    seed: int = 0
    warmup_left: float = 0.0  # from 1 to 0
    dtype: torch.dtype = torch.float32


def compute_gradients(
    network: Jegal,
    parts: Sequence[Batch],
    settings: Settings,
    context: StepContext = StepContext(),
) -> dict[str, Tensor]:
    """Leave the global batch's gradient in `network`; returns its losses by name.

    Several `parts` use gradient caching. The networks run twice on each: once without a graph, to
    get the loss over all of them, and again to pass its gradient on. Memory is then one part's.
    """

    def embed(index: int) -> list[Tensor]:
        torch.manual_seed(context.seed + index)  # both passes must drop out the same units
        return _outputs(network, parts[index], context.dtype)

    network.zero_grad(set_to_none=True)
    cached = len(parts) > 1
    with torch.set_grad_enabled(not cached):
        embedded = [embed(index) for index in range(len(parts))]
    if cached:
        embedded = [[tensor.requires_grad_() for tensor in outputs] for outputs in embedded]
    losses = named_losses(_joined(parts, embedded), warmed(settings.loss, context.warmup_left))
    losses["loss"].backward()
    if cached:
        for index, leaves in enumerate(embedded):
            torch.autograd.backward(embed(index), [leaf.grad for leaf in leaves])  # type: ignore[misc]
    totals = sum_over_workers(network, torch.stack([*losses.values()]).detach())
    return dict(zip(losses, totals, strict=True))


def embed_batch(network: Jegal, batch: Batch, dtype: torch.dtype = torch.float32) -> Embedded:
    """The forward pass alone, with its graph."""
    return _joined([batch], [_outputs(network, batch, dtype)])


def _outputs(network: Jegal, part: Batch, dtype: torch.dtype) -> list[Tensor]:
    """Frame vectors, word vectors and, with a sync head, each clip's frame-level loss."""
    with autocast(part.origins.device, dtype):
        frames = network.embed_gestures(part.gestures)
        words, audio_frames = network.embed_speech(part.content)
    if network.sync is None:
        return [frames, words]
    return [frames, words, _frame_losses(network, part, frames, audio_frames)]


def _joined(parts: Sequence[Batch], outputs: Sequence[list[Tensor]]) -> Embedded:
    frames, words, *sync = map(torch.cat, zip(*outputs, strict=True))
    return Embedded(
        frames=frames,
        clips=Packing.of(torch.cat([part.gestures.frames.counts for part in parts])),
        words=words,
        sentences=Packing.of(torch.cat([part.content.words.counts for part in parts])),
        spans=torch.cat([part.content.spans for part in parts]),
        origins=torch.cat([part.origins for part in parts]),
        sync=sync[0] if sync else None,
    )


def warmed(loss: LossSettings, warmup_left: float) -> LossSettings:
    """The settings with a temperature that falls from 1 during the warm-up.

    A new network's scores are noise. At a low temperature the loss falls fastest by making all
    clips identical, and then stays at chance for hundreds of steps.
    """
    ratio = max(1, _FIRST_TEMPERATURE / loss.temperature) ** warmup_left
    return loss.model_copy(update={"temperature": loss.temperature * ratio})


def _frame_losses(network: Jegal, part: Batch, frames: Tensor, audio_frames: Tensor) -> Tensor:
    """Each clip's frame-level loss, [n]; 0 for a clip without sound."""
    assert network.sync is not None
    clips, first = part.gestures.frames, part.content.audio.first
    rows = (first[clips.owner] + clips.position).clamp(0, len(audio_frames) - 1)
    motion, audio = (
        network.sync.encode_motion(frames),
        network.sync.encode_audio(audio_frames[rows].float()),
    )
    centres = torch.arange(max(clips.mask.shape[1], _MARGIN + 1), device=frames.device)
    centres = centres[_MARGIN::_STRIDE]
    present = (centres < clips.counts[:, None] - _MARGIN) & (first[:, None] >= 0)
    motion, audio = (around(clips.pad(rows), centres, _SPAN) for rows in (motion, audio))
    logits = window_scores(motion[:, :, :, None], audio) * network.sync.similarity_scale
    return sync_losses(logits, centres, _GAP, present)


def sum_over_workers(network: nn.Module, losses: Tensor) -> Tensor:
    gradients = []
    for parameter in (p for p in network.parameters() if p.requires_grad):
        # A worker whose clips all lost their text must still send its share.
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        gradients.append(parameter.grad)
    if is_distributed():
        tensors = [losses, *gradients]
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        totals = flat.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, [a.view_as(b) for a, b in zip(totals, tensors, strict=True)])
    return losses
