"""Equations 3 and 4, without ever holding the N × N × W × W cosines."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.losses.contrastive import info_nce
from jegal.models.packing import Packing, upload

# Content words in a tile: few enough for a CPU's cache, or enough to fill a GPU.
_TILE_WORDS = {"cpu": 256, "cuda": 8192}


def coupling_loss(
    gesture_words: Tensor,
    content_words: Tensor,
    word_counts: Tensor | Sequence[int],
    temperature: float,
) -> Tensor:
    """The gesture-word coupling loss of two padded [N, W, D] tensors.

    Clip n has `word_counts[n]` words in each; what lies beyond them is ignored.
    """
    counts = torch.as_tensor(word_counts).cpu()
    words = Packing.of(counts).widened(gesture_words.shape[1]).to(gesture_words.device)
    gestures = F.normalize(words.unpad(gesture_words), dim=1)
    contents = F.normalize(words.unpad(content_words), dim=1)
    return info_nce(coupling_scores(gestures, words, contents, counts), temperature)


def coupling_scores(gestures: Tensor, clips: Packing, contents: Tensor, counts: Tensor) -> Tensor:
    """λ of equation 3, [n, N], from packed unit vectors for n `clips` and N candidates.

    The candidates' word `counts` [N] are on the host.
    """
    return _BestMatches.apply(gestures, contents, clips, counts)


def _tiles(counts: Tensor, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """Candidates [m] of one word count w, which need no padding, and their words' rows [m, w]."""
    order = counts.argsort(stable=True)
    table = upload(torch.column_stack([order, (counts.cumsum(0) - counts)[order]]), device)
    values, sizes = counts.unique(return_counts=True)
    for count, group in zip(values.tolist(), table.split(sizes.tolist()), strict=True):
        for tile in group.split(max(1, _TILE_WORDS.get(device.type, 256) // count)):
            yield tile[:, 0], tile[:, 1:] + torch.arange(count, device=device)


class _BestMatches(torch.autograd.Function):
    """Remembers only which word won each maximum: the others have no gradient."""

    @staticmethod
    def forward(
        ctx: Any, gestures: Tensor, contents: Tensor, clips: Packing, counts: Tensor
    ) -> Tensor:
        ctx.tiles, ctx.clips, ctx.winners = list(_tiles(counts, gestures.device)), clips, []
        ctx.save_for_backward(gestures, contents)
        totals = gestures.new_zeros(len(counts), len(clips.counts))
        for members, rows in ctx.tiles:
            cosines = (contents[rows.flatten()] @ gestures.T).to(totals.dtype)
            best, winners = _first_maximum(cosines.unflatten(0, rows.shape))
            totals[members] = totals[members].index_add_(1, clips.owner, best)
            ctx.winners.append(winners)
        return (totals / clips.counts).T

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        gestures, contents = (tensor.detach() for tensor in ctx.saved_tensors)
        shares = (upstream.T / ctx.clips.counts).contiguous()
        to_gestures, to_contents = torch.zeros_like(gestures), torch.empty_like(contents)
        for (members, rows), winners in zip(ctx.tiles, ctx.winners, strict=True):
            weights = shares[members].index_select(1, ctx.clips.owner)  # [m, gesture words]
            in_tile = torch.arange(rows.numel(), device=rows.device).view_as(rows)
            won = winners + in_tile[:, :1]
            to_gestures += _weighted_sums(contents[rows.flatten()], won.T, weights.T)
            # Sorted by winner, the gesture words that each content word won lie together.
            order = winners.argsort(dim=1, stable=True)
            ones = torch.ones_like(order).flatten()  # `bincount` would wait for a GPU
            sizes = ones.new_zeros(rows.numel()).index_add_(0, won.flatten(), ones)
            to_contents[rows.flatten()] = _weighted_sums(
                gestures,
                order.flatten(),
                weights.gather(1, order).flatten(),
                sizes.cumsum(0) - sizes,
            )
        return to_gestures, to_contents, None, None


def _first_maximum(cosines: Tensor) -> tuple[Tensor, Tensor]:
    """`cosines.max(1)` of [m, w, G], with small indices. On a CPU `max` itself is scalar code."""
    count = cosines.shape[1]
    kind = torch.uint8 if count < 256 else torch.int32
    best = cosines.amax(1)
    ranks = torch.arange(count, 0, -1, dtype=cosines.dtype, device=cosines.device)[:, None]
    # Not "equal to the best": with NaN nothing would be, and the index would leave its range.
    behind = torch.lt(cosines, best[:, None], out=cosines)
    return best, (count - torch.addcmul(ranks, behind, -ranks, out=cosines).amax(1)).to(kind)


def _weighted_sums(
    table: Tensor, rows: Tensor, weights: Tensor, offsets: Tensor | None = None
) -> Tensor:
    return F.embedding_bag(
        rows.contiguous(), table, offsets, mode="sum", per_sample_weights=weights.contiguous()
    )
