"""The clips of every worker, so that negatives come from the whole batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

# Workers do not know the length of each other's lists. This many integers describe about 800 clips.
_FIRST_MESSAGE = 2**15


def worker_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def own_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


class GlobalBatch(NamedTuple):
    """The N clips of all workers, in order of rank, without their vectors.

    Its tensors are on the host, so every shape in the loss is known without waiting for a GPU.
    """

    frame_counts: Tensor  # [N]
    word_counts: Tensor  # [N]
    origins: Tensor  # [N, 3], as in `Embedded`
    spans: Tensor  # [total words, 2]
    shares: list[int]  # each worker's number of clips

    @classmethod
    def gather(
        cls, frame_counts: Tensor, word_counts: Tensor, origins: Tensor, spans: Tensor
    ) -> "GlobalBatch":
        """From this worker's tensors on its device, with one collective and one download."""
        clips = torch.column_stack([frame_counts, word_counts, origins])
        message = torch.cat([clips.new_full([1], len(clips)), clips.flatten(), spans.flatten()])
        messages = _exchange(message)
        shares = [int(each[0]) for each in messages]
        stops = [1 + share * clips.shape[1] for share in shares]
        clips = torch.cat([m[1:stop] for m, stop in zip(messages, stops, strict=True)])
        spans = torch.cat([m[stop:] for m, stop in zip(messages, stops, strict=True)])
        clips = clips.view(sum(shares), -1)
        return cls(clips[:, 0], clips[:, 1], clips[:, 2:], spans.view(-1, 2), shares)

    @property
    def own(self) -> slice:
        """This worker's clips."""
        first = sum(self.shares[: own_rank()])
        return slice(first, first + self.shares[own_rank()])

    def by_worker(self, counts: Tensor) -> list[int]:
        """`counts` [N], summed over each worker's clips."""
        return [int(part.sum()) for part in counts.split(self.shares)]


def _exchange(message: Tensor) -> list[Tensor]:
    """Every worker's integers, on the host."""
    if worker_count() == 1:
        return [message.cpu()]
    head = F.pad(message, (1, _FIRST_MESSAGE - len(message)), value=len(message))
    received = gather_equal(head).cpu()
    lengths, received = received[:, 0].tolist(), received[:, 1:]
    if max(lengths) > _FIRST_MESSAGE:
        received = gather_equal(F.pad(message, (0, max(lengths) - len(message)))).cpu()
    return [row[:length] for row, length in zip(received, lengths, strict=True)]


def gather_equal(tensor: Tensor) -> Tensor:
    """Every worker's `tensor` of one shape, as [workers, ...], without a gradient."""
    if worker_count() == 1:
        return tensor.detach()[None]
    everyones = tensor.new_empty(worker_count(), *tensor.shape)
    dist.all_gather(list(everyones), tensor.detach().contiguous())
    return everyones


def gather_rows(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    """Every worker's rows in order of rank. `sizes` says how many each has.

    Each row's gradient, from every worker's loss, flows back to the worker that made it.
    """
    return rows if len(sizes) == 1 else _Gather.apply(rows, sizes)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        first = sum(sizes[: own_rank()])
        ctx.own = slice(first, first + len(rows))
        padded = rows.new_zeros(max(sizes), *rows.shape[1:])
        padded[: len(rows)] = rows
        parts = gather_equal(padded)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        total = upstream.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total[ctx.own], None
