"""Gesture-word alignment: equation 1, which pools the frames around a word with it as query."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from jegal.models.packing import Packing
from jegal.settings import LossSettings

_TILE_ENTRIES = {"cpu": 2**22, "cuda": 2**28}  # clips × words × frames held at once


def pool_own_words(
    frames: Tensor,
    clips: Packing,
    words: Tensor,
    spans: Tensor,
    sentences: Packing,
    settings: LossSettings,
) -> Tensor:
    """The literal reading: each clip pooled by its own words. Returns unit [total words, D]."""
    start, stop = sentences.pad(spans).unbind(2)
    stop = stop.clamp(min=1)  # a padding word needs a frame too, or its softmax is undefined
    pooled = _attend(clips.pad(frames), clips.counts, sentences.pad(words), start, stop, settings)
    return sentences.unpad(pooled)


def candidate_scores(
    frames: Tensor,
    clips: Packing,
    words: Tensor,
    spans: Tensor,
    sentences: Packing,
    durations: Tensor,
    settings: LossSettings,
) -> Tensor:
    """λ [n, N] of n clips, each pooled afresh by each of N candidates' words.

    `durations` [N] gives the frames of the clips that the candidates were spoken in. The right
    candidate is treated like any other, so without a true link it scores no higher.
    """

    def cosines(padded: Tensor, lengths: Tensor) -> Tensor:
        stretched, spoken = lengths[:, None], durations[sentences.owner]
        start = spans[:, 0] * stretched // spoken
        stop = -(-spans[:, 1] * stretched // spoken)
        queries = words.expand(len(padded), -1, -1)
        pooled = _attend(padded, lengths, queries, start, stop, settings)
        return sentences.mean((pooled * queries).sum(2).T).T

    padded = clips.pad(frames)
    entries = len(words) * max(padded.shape[1:])
    size = max(1, _TILE_ENTRIES.get(frames.device.type, 2**22) // entries)
    if size >= len(padded):
        return cosines(padded, clips.counts)
    tiles = zip(padded.split(size), clips.counts.split(size), strict=True)
    return torch.cat([checkpoint(cosines, *tile, use_reentrant=False) for tile in tiles])


def _attend(
    frames: Tensor,
    lengths: Tensor,
    queries: Tensor,
    start: Tensor,
    stop: Tensor,
    settings: LossSettings,
) -> Tensor:
    """Frames [n, T, D], queries [n, W, D] and their spans [n, W] → unit vectors [n, W, D]."""
    time = torch.arange(frames.shape[1], device=frames.device)
    start = start - settings.padding_frames
    stop = torch.minimum(stop + settings.padding_frames, lengths[:, None])
    inside = (time >= start[..., None]) & (time < stop[..., None])
    pooled = F.scaled_dot_product_attention(
        queries[:, None], frames[:, None], frames[:, None], inside[:, None],
        scale=1 / settings.temperature,
    )  # fmt: skip
    return F.normalize(pooled[:, 0], dim=2)
