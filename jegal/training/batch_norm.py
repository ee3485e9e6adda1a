"""Batch norm in the `paper` GestSync networks, made independent of the number of workers.

These networks are too large to see a batch at once, so statistics over all workers' current clips
would depend on how many workers there are. Instead the batch is cut into fixed groups, each is
normalised alone (ghost batch norm), and the running statistics are the mean over all groups.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor, nn

from jegal.losses.gather import worker_count

_MOMENTUM = 0.1  # torch's default, here for each step


def fixed_groups(
    count: int, size: int | None, rank: int, workers: int
) -> list[tuple[Sequence[int], float]]:
    """This worker's groups of at most `size` of a batch's `count` clips, with each clip's weight.

    A worker that is left without a group must still join the reduction, with one of weight 0.
    """
    total = -(-count // (size or count))
    own = [(range(first, count, total), 1 / count) for first in range(rank, total, workers)]
    return [*own] or [(range(0, count, total), 0.0)]


@contextmanager
def pooled_statistics(network: nn.Module) -> Iterator[Callable[[float], None]]:
    """Around one step. Before each pass, call what this yields with that pass's share of the batch.

    The running statistics then move once, towards the mean of all workers' passes.
    """
    kinds = nn.BatchNorm2d | nn.BatchNorm3d
    norms = [m for m in network.modules() if isinstance(m, kinds) and m.training]
    statistics: list[Tensor] = [t for m in norms for t in (m.running_mean, m.running_var)]  # type: ignore[misc]
    if not norms:
        yield lambda _: None
        return
    before, counts, seen = torch.cat(statistics), [m.num_batches_tracked for m in norms], 0.0
    steps = torch.stack(counts) + 1  # type: ignore[arg-type]

    def counting(share: float) -> None:
        nonlocal seen
        seen += share
        for norm in norms:  # which makes its running statistics the mean of this step's so far
            norm.momentum = share / seen if share else 0.0

    yield counting
    mean = torch.cat(statistics) * seen
    if worker_count() > 1:
        dist.all_reduce(mean)
    after = before.lerp(mean, _MOMENTUM)
    values = (*after.split([len(tensor) for tensor in statistics]), *steps)
    for tensor, value in zip((*statistics, *counts), values, strict=True):
        tensor.copy_(value)  # type: ignore[union-attr]
    for norm in norms:
        norm.momentum = _MOMENTUM
