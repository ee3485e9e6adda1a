"""The default word-level score: every clip pooled afresh by every candidate's words.

Done plainly, that is an attention over all frames for each pair of a clip and a word, and costs
more than the networks from a few hundred clips on. Two things make it cheap.

- A word sees only the frames around its own place. Words with similar places form a tile, which
  reads one narrow band of each clip.
- The pooled vector is never formed. With cosines s, weights a and the band's Gram matrix G, its
  cosine with the word is a·s / √(a·Ga).

The backward pass computes each tile again, so memory is one tile's.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from jegal.losses.gather import GlobalBatch
from jegal.models.packing import upload
from jegal.settings import LossSettings

# Clips × frames × words in a tile: few enough for a CPU's cache, or enough to fill a GPU.
_TILE_ENTRIES = {"cpu": 2**19, "cuda": 2**25}
_TILE_WORDS = 512  # or more, if all clips then still fit
_BAND_MULTIPLE = 4
_FAR = 1e30  # taken from a frame's score for each step that it lies outside the word's window


def candidate_scores(
    frames: Tensor,
    words: Tensor,
    batch: GlobalBatch,
    settings: LossSettings,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """λ [n, N] from the packed unit vectors of this worker's n clips and of all N candidates.

    A word's span is stretched from its own clip's length to each other clip's. The right candidate
    is treated like any other, so without a true link it scores no higher. Products of frames and
    words are computed in `dtype`.
    """
    plan = _Plan(batch, settings.padding_frames, frames.device)
    words = words.index_select(0, plan.order)
    totals = _PooledCosines.apply(frames, words, plan, settings.temperature, dtype)
    return totals.T / upload(batch.word_counts, frames.device)


class _Tile(NamedTuple):
    """c clips, a band of L frames in each, and w words."""

    clips: slice
    words: slice
    rows: Tensor  # [c × L], of the packed frames
    centres: Tensor  # [c, 1, w], of each word's window, counted from the band's start
    reaches: Tensor  # [c, 1, w], from there to its first and last frames


class _Plan:
    """How the pairs of a clip and a word are cut into tiles. It is worked out on the host."""

    def __init__(self, batch: GlobalBatch, padding: int, device: torch.device) -> None:
        lengths = batch.frame_counts[batch.own]
        owners = torch.repeat_interleave(batch.word_counts)
        spoken = (batch.origins[:, 2] - batch.origins[:, 1])[owners]
        places = batch.spans.double() / spoken[:, None]
        self._entries = _TILE_ENTRIES.get(device.type, _TILE_ENTRIES["cpu"])
        size = max(_TILE_WORDS, self._entries // (len(lengths) * int(lengths.max())))
        groups = _similar_places(places, torch.arange(len(places)), size)
        first = torch.stack([places[group, 0].min() for group in groups])[:, None] * lengths
        last = torch.stack([places[group, 1].max() for group in groups])[:, None] * lengths
        # Rounded outwards, since a product that should be whole may be just short of it.
        starts = ((first - 1e-6).floor().long() - padding).clamp(min=0).minimum(lengths - 1)
        stops = ((last + 1e-6).ceil().long() + padding).minimum(lengths)
        widths = -(-(stops - starts).amax(1).clamp(min=1) // _BAND_MULTIPLE) * _BAND_MULTIPLE
        self._shapes = list(zip(map(len, groups), widths.tolist(), strict=True))
        order = torch.cat(groups)
        by_word = torch.stack([order, owners[order], spoken[order], *batch.spans[order].T])
        by_clip = torch.cat([torch.stack([lengths, lengths.cumsum(0) - lengths]), starts])
        by_word, by_clip = upload(by_word, device), upload(by_clip, device)[..., None]
        self.order, self.owners, self._timing = by_word[0], by_word[1], by_word[2:]
        self._lengths, self._first_rows, self._starts = by_clip[0], by_clip[1], by_clip[2:]
        self._padding, self.shape = padding, (len(batch.word_counts), len(lengths))

    def __iter__(self) -> Iterator[_Tile]:
        first_word, lengths = 0, self._lengths
        for (count, width), band in zip(self._shapes, self._starts, strict=True):
            words = slice(first_word, first_word + count)
            first_word += count
            spoken, start, stop = self._timing[:, words]
            first = (start * lengths // spoken - self._padding).clamp(min=0) - band
            last = (self._padding - (-stop * lengths // spoken)).minimum(lengths) - 1 - band
            centres, reaches = ((last + sign * first)[:, None] / 2 for sign in (1, -1))
            frames = (band + torch.arange(width, device=band.device)).minimum(lengths - 1)
            rows, size = self._first_rows + frames, max(1, self._entries // (count * width))
            for first_clip in range(0, len(lengths), size):
                clips = slice(first_clip, first_clip + size)
                yield _Tile(clips, words, rows[clips].flatten(), centres[clips], reaches[clips])


def _similar_places(places: Tensor, members: Tensor, size: int) -> list[Tensor]:
    """Halve the words by their starts or their stops, whichever vary more, down to `size`."""
    if len(members) <= size:
        return [members]
    own = places[members]
    halves = members[own[:, (own.amax(0) - own.amin(0)).argmax()].argsort(stable=True)].chunk(2)
    return [group for half in halves for group in _similar_places(places, half, size)]


class _Pooled(NamedTuple):
    band: Tensor  # [c, L, D]
    cosines: Tensor  # s, [c, L, w]
    weights: Tensor  # a
    mixed: Tensor  # Ga
    product: Tensor  # a·s, [c, 1, w]
    scale: Tensor  # 1 / √(a·Ga)


def _pool(tile: _Tile, frames: Tensor, words: Tensor, temperature: float) -> _Pooled:
    band = frames.index_select(0, tile.rows).unflatten(0, (len(tile.centres), -1))
    exact = torch.promote_types(band.dtype, torch.float32)
    cosines = (band @ words[tile.words].T).to(exact)
    time = torch.arange(band.shape[1], dtype=exact, device=band.device)[:, None]
    # Arithmetic in place of a mask: on a CPU, booleans are several times slower.
    outside = (time - tile.centres).abs_().sub_(tile.reaches).relu_()
    weights = torch.add(cosines, outside, alpha=-_FAR, out=outside).div_(temperature).softmax(1)
    mixed = (band @ band.mT).to(exact) @ weights
    product, square = ((weights * other).sum(1, keepdim=True) for other in (cosines, mixed))
    return _Pooled(band, cosines, weights, mixed, product, square.clamp_(min=1e-12).rsqrt_())


class _PooledCosines(torch.autograd.Function):
    """[N, n]: for each candidate and clip, the sum of its words' cosines with what they pool."""

    @staticmethod
    def forward(
        ctx: Any, frames: Tensor, words: Tensor, plan: _Plan, temperature: float, dtype: torch.dtype
    ) -> Tensor:
        ctx.plan, ctx.temperature, ctx.dtype = plan, temperature, dtype
        ctx.save_for_backward(frames, words)
        totals = frames.new_zeros(plan.shape)
        frames, words = frames.to(dtype), words.to(dtype)
        for tile in plan:
            pooled = _pool(tile, frames, words, temperature)
            cosines = (pooled.product * pooled.scale)[:, 0].T
            totals[:, tile.clips].index_add_(0, plan.owners[tile.words], cosines.to(totals.dtype))
        return totals

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        to_frames, to_words = map(torch.zeros_like, ctx.saved_tensors)
        frames, words = (tensor.to(ctx.dtype) for tensor in ctx.saved_tensors)
        for tile in ctx.plan:
            band, cosines, weights, mixed, product, scale = _pool(
                tile, frames, words, ctx.temperature
            )
            owners = ctx.plan.owners[tile.words]
            of_product = upstream[:, tile.clips].index_select(0, owners).T[:, None] * scale
            shrink = product * scale.square()
            # The cosine ignores the scale of the weights, so softmax's usual second term is zero.
            of_logits = cosines.addcmul_(mixed, shrink, value=-1).div_(ctx.temperature)
            shares = torch.mul(weights, of_product, out=mixed)
            of_cosines = of_logits.add_(1).mul_(shares).to(ctx.dtype)
            of_gram = (shares.mul_(shrink) @ weights.mT).to(ctx.dtype)
            of_band = (of_cosines @ words[tile.words]).baddbmm_(of_gram, band, alpha=-1)
            to_frames.index_add_(0, tile.rows, of_band.flatten(0, 1).to(to_frames.dtype))
            to_words[tile.words] += of_cosines.flatten(0, 1).T @ band.flatten(0, 1)
        return to_frames, to_words, None, None, None
