"""One step's gradients: the same for any number of workers or micro-batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from jegal.losses import Embedded, named_losses
from jegal.losses.gather import GlobalBatch
from jegal.losses.sync import sync_losses, window_scores
from jegal.models.gestsync.base import around
from jegal.models.inputs import ContentBatch, GestureBatch, to_device
from jegal.models.jegal import Jegal
from jegal.models.packing import Packing
from jegal.models.precision import autocast
from jegal.settings import LossSettings, Settings
from jegal.training.replica import Replica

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


class StepResult(NamedTuple):
    """One worker's share. Summed over the workers, these are the global batch's."""

    losses: dict[str, Tensor]
    clips: int


def compute_gradients(
    replica: Replica[Jegal],
    parts: Sequence[Batch],
    settings: Settings,
    context: StepContext = StepContext(),
) -> StepResult:
    """Leave the global batch's gradient in the network.

    Several `parts` use gradient caching. The networks run twice on each: once without a graph, to
    get the loss over all of them, and again to pass its gradient on. Memory is then one part's.
    """
    replica.network.zero_grad(set_to_none=True)
    # This waits for the device, so it comes first, when there is nothing to wait for.
    described = [
        (part.gestures.frames.counts, part.content.words.counts, part.origins, part.content.spans)
        for part in parts
    ]
    batch = GlobalBatch.gather(*map(torch.cat, zip(*described, strict=True)))

    def embed(network: Jegal, index: int) -> list[Tensor]:
        torch.manual_seed(context.seed + index)  # both passes must drop out the same units
        return _outputs(network, parts[index], context.dtype)

    def backward_from_loss(own: Embedded) -> StepResult:
        losses = named_losses(own, batch, warmed(settings.loss, context.warmup_left), context.dtype)
        replica.scaled(losses["loss"]).backward()
        return StepResult({name: loss.detach() for name, loss in losses.items()}, len(own.origins))

    if len(parts) == 1:
        with replica.accumulating(0, 1):
            return backward_from_loss(_embedded(parts[0], replica(embed, 0)))
    with torch.no_grad():
        cached = [embed(replica.network, index) for index in range(len(parts))]
    sizes = [[len(rows) for rows in kind] for kind in zip(*cached, strict=True)]
    leaves = [torch.cat(kind).requires_grad_() for kind in zip(*cached, strict=True)]
    del cached
    result = backward_from_loss(_joined(parts, leaves, batch))
    gradients = [leaf.grad.split(each) for leaf, each in zip(leaves, sizes, strict=True)]  # type: ignore[union-attr]
    for index, upstream in enumerate(zip(*gradients, strict=True)):
        with replica.accumulating(index, len(parts)):
            torch.autograd.backward(replica(embed, index), upstream)
    return result


def embed_batch(network: Jegal, batch: Batch, dtype: torch.dtype = torch.float32) -> Embedded:
    """The forward pass alone, with its graph."""
    return _embedded(batch, _outputs(network, batch, dtype))


def _outputs(network: Jegal, part: Batch, dtype: torch.dtype) -> list[Tensor]:
    """Frame vectors, word vectors and, with a sync head, each clip's frame-level loss."""
    with autocast(part.origins.device, dtype):
        frames = network.embed_gestures(part.gestures)
        words, audio_frames = network.embed_speech(part.content)
    if network.sync is None:
        return [frames, words]
    return [frames, words, _frame_losses(network, part, frames, audio_frames)]


def _embedded(part: Batch, outputs: Sequence[Tensor]) -> Embedded:
    (frames, words, *sync), content = outputs, part.content
    clips = part.gestures.frames
    return Embedded(frames, clips, words, content.words, content.spans, part.origins, *sync)


def _joined(parts: Sequence[Batch], outputs: Sequence[Tensor], batch: GlobalBatch) -> Embedded:
    """`outputs` are those of all `parts`, end to end."""
    return _embedded(parts[0], outputs)._replace(
        clips=Packing.of(batch.frame_counts[batch.own]).to(outputs[0].device),
        sentences=Packing.of(batch.word_counts[batch.own]).to(outputs[0].device),
        spans=torch.cat([part.content.spans for part in parts]),
        origins=torch.cat([part.origins for part in parts]),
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
    motion = network.sync.encode_motion(frames)
    audio = network.sync.encode_audio(audio_frames.index_select(0, rows).float())
    centres = torch.arange(max(clips.mask.shape[1], _MARGIN + 1), device=frames.device)
    centres = centres[_MARGIN::_STRIDE]
    present = (centres < clips.counts[:, None] - _MARGIN) & (first[:, None] >= 0)
    motion, audio = (around(clips.pad(rows), centres, _SPAN) for rows in (motion, audio))
    logits = window_scores(motion[:, :, :, None], audio) * network.sync.similarity_scale
    return sync_losses(logits, centres, _GAP, present)
