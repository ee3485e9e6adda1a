"""One step's gradients: the same for any number of workers or micro-batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from jegal.losses import Embedded, jegal_loss
from jegal.losses.gather import is_distributed
from jegal.models.inputs import ContentBatch, GestureBatch
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.models.precision import autocast
from jegal.settings import LossSettings


class MicroBatch(NamedTuple):
    gestures: GestureBatch
    content: ContentBatch
    moments: Tensor  # as in `Embedded`


def compute_gradients(
    network: Jegal,
    parts: Sequence[MicroBatch],
    settings: LossSettings,
    dtype: torch.dtype = torch.float32,
    seed: int = 0,
) -> Tensor:
    """Leave the global batch's gradient in `network`; returns its `Losses` as a tensor [3].

    With several `parts`, the networks run twice on each: once without a graph, to get the loss
    over all of them, and again to pass that loss's gradient on. Memory is then one part's.
    """

    def embed(index: int) -> tuple[Tensor, Tensor]:
        torch.manual_seed(seed + index)  # both passes must drop out the same units
        part = parts[index]
        with autocast(part.moments.device, dtype):
            return network.embed_gestures(part.gestures), network.embed_content(part.content)

    network.zero_grad(set_to_none=True)
    cached = len(parts) > 1
    with torch.set_grad_enabled(not cached):
        embedded = [embed(index) for index in range(len(parts))]
    if cached:
        embedded = [(frames.requires_grad_(), words.requires_grad_()) for frames, words in embedded]
    own = Embedded(
        frames=torch.cat([frames for frames, _ in embedded]),
        clips=Packing.of(torch.cat([part.gestures.frames.counts for part in parts])),
        words=torch.cat([words for _, words in embedded]),
        sentences=Packing.of(torch.cat([part.content.words.counts for part in parts])),
        spans=torch.cat([part.content.spans for part in parts]),
        moments=torch.cat([part.moments for part in parts]),
    )
    losses = jegal_loss(own, settings)
    losses.total.backward()
    if cached:
        for index, leaves in enumerate(embedded):
            torch.autograd.backward(embed(index), [leaf.grad for leaf in leaves])  # type: ignore[misc]
    return _sum_over_workers(network, torch.stack(losses).detach())


def _sum_over_workers(network: nn.Module, losses: Tensor) -> Tensor:
    gradients = []
    for parameter in network.parameters():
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
