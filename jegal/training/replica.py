"""A worker's copy of the network, whose gradients are summed over all workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jegal.losses.gather import worker_count

Network = TypeVar("Network", bound=nn.Module)
Output = TypeVar("Output")


class Replica(Generic[Network]):
    """DistributedDataParallel reduces each bucket of gradients while the next is being computed."""

    def __init__(self, network: Network, scaler: torch.amp.GradScaler | None = None) -> None:
        """`scaler` scales the loss, for float16."""
        self.network, self._scaler = network, scaler
        self._module: nn.Module = _Applying(network)
        if worker_count() > 1:
            # A worker's clips may all have lost their text. Looking for unused parameters also
            # keeps the buckets fixed, and so the order of additions, which an exact resume needs.
            self._module = DistributedDataParallel(
                self._module,
                broadcast_buffers=False,
                find_unused_parameters=True,
                gradient_as_bucket_view=True,
            )

    def __call__(self, forward: Callable[..., Output], *arguments: Any) -> Output:
        """`forward(network, *arguments)`, for a backward pass that is to follow."""
        return self._module(forward, *arguments)

    def scaled(self, share: Tensor) -> Tensor:
        """What to call `backward` on, given this worker's share of the loss."""
        share = share * worker_count()  # as DistributedDataParallel takes the mean
        return self._scaler.scale(share) if self._scaler else share

    @contextmanager
    def accumulating(self, index: int, passes: int) -> Iterator[None]:
        """Around each of a step's forward and backward passes. Only the last is reduced."""
        module, last = self._module, index == passes - 1
        shared = module if isinstance(module, DistributedDataParallel) else None
        with shared.no_sync() if shared and not last else nullcontext():
            yield
        if last:  # weight decay and momentum also move a weight that this batch did not use
            for parameter in self.network.parameters():
                if parameter.requires_grad and parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)


class _Applying(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, function: Callable[..., Output], *arguments: Any) -> Output:
        return function(self.network, *arguments)
