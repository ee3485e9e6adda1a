"""Sequences of different lengths, laid end to end so that no arithmetic is spent on padding."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Packing(NamedTuple):
    """Where each row of a packed `[total, ...]` tensor belongs, for N sequences."""

    counts: Tensor  # [N]
    owner: Tensor  # [total], the row's sequence
    position: Tensor  # [total], the row's place in it
    mask: Tensor  # [N, longest], true where there is a row

    @classmethod
    def of(cls, lengths: Sequence[int] | Tensor) -> "Packing":
        counts = torch.as_tensor(lengths, dtype=torch.long)
        mask = torch.arange(max(counts.tolist(), default=0), device=counts.device) < counts[:, None]
        owner, position = mask.nonzero().unbind(1)
        return cls(counts, owner, position, mask)

    def to(self, device: torch.device) -> "Packing":
        """A packing is made on the host, since on a GPU its shapes would have to be waited for."""
        return Packing(*(upload(tensor, device) for tensor in self))

    def widened(self, longest: int) -> "Packing":
        """The same, but `pad` fills up to `longest`."""
        return self._replace(mask=F.pad(self.mask, (0, longest - self.mask.shape[1])))

    def pad(self, rows: Tensor) -> Tensor:
        """[total, ...] → [N, longest, ...], with zeros."""
        padded = rows.new_zeros(self.mask.numel(), *rows.shape[1:])
        return padded.index_copy(0, self._slots, rows).unflatten(0, self.mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """[N, longest, ...] → [total, ...]."""
        return padded.flatten(0, 1).index_select(0, self._slots)

    def neighbours(self, rows: Tensor, count: int) -> Tensor:
        """The `count` rows around each: [total, D] → [total, count, D]. End rows are repeated."""
        steps = torch.arange(count, device=rows.device) - count // 2
        before = self.position[:, None]
        after = self.counts[self.owner][:, None] - 1 - before
        index = torch.arange(len(rows), device=rows.device)[:, None] + steps.clamp(-before, after)
        return rows.index_select(0, index.flatten()).unflatten(0, index.shape)

    def mean(self, rows: Tensor) -> Tensor:
        """[total, D] → [N, D]."""
        totals = rows.new_zeros(len(self.counts), rows.shape[1], dtype=torch.float32)
        return totals.index_add(0, self.owner, rows.float()) / self.counts[:, None].clamp(min=1)

    @property
    def _slots(self) -> Tensor:
        return self.owner * self.mask.shape[1] + self.position


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to `device`. From pinned memory, the copy does not wait for a GPU's earlier work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def round_length(length: int) -> int:
    """Round up to one of eight lengths for each doubling, which adds 4% on average.

    cuDNN and oneDNN plan a convolution or an attention afresh for each shape that is new to them.
    """
    step = 2 ** max(0, length.bit_length() - 4)
    return -(-length // step) * step


def mean_by_group(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Average `rows` [R, D] by their `groups` [R]; returns float32 [count, D], 0 where empty."""
    rows = F.pad(rows.float(), (0, 1), value=1.0)  # the added column sums to each group's size
    totals = rows.new_zeros(count, rows.shape[1]).index_add(0, groups, rows)
    return totals[:, :-1] / totals[:, -1:].clamp(min=1)
