"""Gesture-word alignment: equation 1, which pools the frames around a word with it as query."""

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.models.packing import Packing
from jegal.settings import LossSettings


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
    start = start - settings.padding_frames
    stop = torch.minimum(stop + settings.padding_frames, clips.counts[:, None])
    time = torch.arange(clips.mask.shape[1], device=frames.device)
    inside = (time >= start[..., None]) & (time < stop[..., None])
    queries, keys = sentences.pad(words)[:, None], clips.pad(frames)[:, None]
    pooled = F.scaled_dot_product_attention(
        queries, keys, keys, inside[:, None], scale=1 / settings.temperature
    )
    return F.normalize(sentences.unpad(pooled[:, 0]), dim=1)
