"""Clips as the network takes them: samples, and batches packed from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.corpus.samples import Sample
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.media.mel import log_mel
from jegal.models.encoders.audio import COLUMNS_PER_FRAME
from jegal.models.encoders.text import TextBackbone
from jegal.models.packing import Packing

MEL_BANDS = 80


class GestureBatch(NamedTuple):
    visual: Tensor  # [total frames, F]
    frames: Packing


class TextBatch(NamedTuple):
    tokens: Tensor  # [total tokens]
    sentences: Packing
    word: Tensor  # [total tokens], the batch's word that each belongs to, or -1


class AudioBatch(NamedTuple):
    mel: Tensor  # [4 × strip frames, 80]
    valid: Tensor  # [4 × strip frames]
    frame: Tensor  # [pairs], with `word`: which frames of the strip each word averages
    word: Tensor
    first: Tensor  # [N], each clip's first frame in the strip, or -1


class ContentBatch(NamedTuple):
    words: Packing
    spans: Tensor  # [total words, 2]
    text: TextBatch
    audio: AudioBatch


def pack_gestures(visuals: Sequence[np.ndarray]) -> GestureBatch:
    visual = torch.from_numpy(np.concatenate(visuals))
    return GestureBatch(visual, Packing.of([len(clip) for clip in visuals]))


def pack_content(
    samples: Sequence[Sample], backbone: TextBackbone, last_word_includes_end: bool
) -> ContentBatch:
    spans = [np.asarray(sample.spans) for sample in samples]
    counts = [len(clip) for clip in spans]
    first_words = np.cumsum([0, *counts[:-1]]).tolist()
    return ContentBatch(
        Packing.of(counts),
        torch.from_numpy(np.concatenate(spans)),
        _pack_text(samples, first_words, backbone, last_word_includes_end),
        pack_audio(samples, first_words),
    )


def _pack_text(
    samples: Sequence[Sample], first_words: list[int], backbone: TextBackbone, include_end: bool
) -> TextBatch:
    kept = [
        (sample.text, first)
        for sample, first in zip(samples, first_words, strict=True)
        if sample.text
    ]
    tokenized = backbone.tokenize([text for text, _ in kept])
    tokens, owners = [], []
    for (text, first), (ids, words) in zip(kept, tokenized, strict=True):
        if include_end:
            words[-1] = len(text) - 1
        tokens += ids
        owners += [word if word < 0 else first + word for word in words]
    sentences = Packing.of([len(ids) for ids, _ in tokenized])
    return TextBatch(torch.tensor(tokens).long(), sentences, torch.tensor(owners).long())


def pack_audio(samples: Sequence[Sample], first_words: list[int]) -> AudioBatch:
    # The strip opens with a gap, so that it is never empty.
    mels = [torch.zeros(COLUMNS_PER_FRAME, MEL_BANDS)]
    valid = [torch.zeros(COLUMNS_PER_FRAME, dtype=torch.bool)]
    spans, words = [torch.zeros(0, 2, dtype=torch.long)], [torch.zeros(0, dtype=torch.long)]
    strip_frames, firsts = 1, []
    for sample, first in zip(samples, first_words, strict=True):
        firsts.append(-1 if sample.audio is None else strip_frames)
        if sample.audio is None:
            continue
        audio = torch.from_numpy(sample.audio.astype(np.float32))
        mel = log_mel(F.pad(audio, (0, max(0, SAMPLES_PER_FRAME - len(audio)))))
        frames = -(-len(mel) // COLUMNS_PER_FRAME)
        columns = (frames + 1) * COLUMNS_PER_FRAME
        mels.append(F.pad(mel, (0, 0, 0, columns - len(mel))))
        valid.append(torch.arange(columns) < len(mel))
        inside = torch.from_numpy(np.minimum(np.asarray(sample.spans), [frames - 1, frames]))
        spans.append(strip_frames + inside)
        words.append(first + torch.arange(len(inside)))
        strip_frames += frames + 1
    start, stop = torch.cat(spans).unbind(1)
    pairs = Packing.of(stop - start)
    frame = start[pairs.owner] + pairs.position
    word = torch.cat(words)[pairs.owner]
    return AudioBatch(torch.cat(mels), torch.cat(valid), frame, word, torch.tensor(firsts))


def to_device(batch: Any, device: torch.device) -> Any:
    """Move a tensor, or named tuples of them to any depth."""
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=True)
    return type(batch)(*(to_device(part, device) for part in batch))
