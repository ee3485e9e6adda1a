"""Users' own losses, and the whole objective by name."""

from functools import cache
from typing import Protocol

import torch
from torch import Tensor, nn

from jegal.errors import JegalError
from jegal.losses.gather import GlobalBatch, gather_rows
from jegal.losses.objective import Embedded, jegal_loss
from jegal.models.packing import Packing, upload
from jegal.models.seeding import own_random_state
from jegal.plugins import LOSSES
from jegal.settings import LossSettings


class Loss(Protocol):
    """What `jegal.register_loss` takes: a class that is made without arguments.

    It is given the clips of all workers and micro-batches together. If its value does not depend
    on their order or on random numbers, its gradient is the same however the batch is shared out.
    """

    def __call__(self, batch: Embedded, settings: LossSettings, /) -> Tensor:
        """The loss of the whole batch, as one number."""


def named_losses(
    own: Embedded, batch: GlobalBatch, settings: LossSettings, dtype: torch.dtype = torch.float32
) -> dict[str, Tensor]:
    """`jegal_loss`, with a term for each loss in `settings.extra`."""
    losses = jegal_loss(own, batch, settings, dtype)
    workers = len(batch.shares)
    whole = _whole_batch(own, batch) if workers > 1 and any(settings.extra.values()) else own
    for name, weight in settings.extra.items():
        # As with the built-in terms, one without weight is not computed, and is reported as 0.
        share = _evaluate(name, whole, settings) / workers if weight else own.words.new_zeros(())
        losses[f"{name}_loss"] = share
        losses["loss"] = losses["loss"] + weight * share
    return losses


def check_losses(settings: LossSettings) -> None:
    """Refuse an unknown or unusable loss before any worker starts."""
    for name in settings.extra:
        _instance(LOSSES[name])


def _whole_batch(own: Embedded, batch: GlobalBatch) -> Embedded:
    device = own.frames.device
    return Embedded(
        frames=gather_rows(own.frames, batch.by_worker(batch.frame_counts)),
        clips=Packing.of(batch.frame_counts).to(device),
        words=gather_rows(own.words, batch.by_worker(batch.word_counts)),
        sentences=Packing.of(batch.word_counts).to(device),
        spans=upload(batch.spans, device),
        origins=upload(batch.origins, device),
        sync=None if own.sync is None else gather_rows(own.sync, batch.shares),
    )


def _evaluate(name: str, batch: Embedded, settings: LossSettings) -> Tensor:
    loss = _instance(LOSSES[name])
    if isinstance(loss, nn.Module):
        loss.to(batch.frames.device)
    value = loss(batch, settings)
    if not isinstance(value, Tensor) or value.ndim:
        given = f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise JegalError(f"the loss {name!r} must return a tensor of one number, not {given}")
    return value


@cache
def _instance(cls: type) -> Loss:
    with own_random_state():  # a resumed run makes it at another step
        loss = cls()
    if isinstance(loss, nn.Module) and any(p.requires_grad for p in loss.parameters()):
        raise JegalError(
            f"the loss {cls.__name__} has parameters, which would be neither trained nor saved: "
            "freeze them, or train in a loop of your own"
        )
    return loss
