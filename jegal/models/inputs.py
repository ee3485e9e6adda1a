"""Clips as the network takes them: samples, and batches packed from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from jegal.corpus.samples import Sample
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.models.encoders.base import AudioEncoder
from jegal.models.encoders.text import LanguageModel
from jegal.models.packing import Packing


class GestureBatch(NamedTuple):
    visual: Tensor  # [total frames, ...], as the visual encoder prepared them
    frames: Packing


class TextBatch(NamedTuple):
    tokens: Tensor  # [total tokens]
    sentences: Packing
    word: Tensor  # [total tokens], the batch's word that each belongs to, or -1


class AudioBatch(NamedTuple):
    rows: Tensor  # [total frames, ...], as the audio encoder prepared them
    clips: Packing  # of the clips that have sound
    frame: Tensor  # [pairs], with `word`: which rows each word averages
    word: Tensor
    first: Tensor  # [N], each clip's first row, or -1


class ContentBatch(NamedTuple):
    words: Packing
    spans: Tensor  # [total words, 2]
    text: TextBatch
    audio: AudioBatch


def as_tensor(array: np.ndarray) -> Tensor:
    """Torch takes neither read-only arrays nor reversed views, so those are copied."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


def pack_gestures(prepared: Sequence[Tensor]) -> GestureBatch:
    return GestureBatch(torch.cat(list(prepared)), Packing.of([len(clip) for clip in prepared]))


def pack_content(
    samples: Sequence[Sample],
    text: LanguageModel,
    audio: AudioEncoder,
    last_word_includes_end: bool,
) -> ContentBatch:
    spans = [np.asarray(sample.spans) for sample in samples]
    counts = [len(clip) for clip in spans]
    first_words = np.cumsum([0, *counts[:-1]]).tolist()
    return ContentBatch(
        Packing.of(counts),
        torch.from_numpy(np.concatenate(spans)),
        _pack_text(samples, first_words, text, last_word_includes_end),
        pack_audio(samples, first_words, audio),
    )


def _pack_text(
    samples: Sequence[Sample], first_words: list[int], language: LanguageModel, include_end: bool
) -> TextBatch:
    kept = [
        (sample.text, first)
        for sample, first in zip(samples, first_words, strict=True)
        if sample.text
    ]
    tokenized = language.tokenize([text for text, _ in kept])
    tokens, owners = [], []
    for (text, first), (ids, words) in zip(kept, tokenized, strict=True):
        if include_end:
            words[-1] = len(text) - 1
        tokens += ids
        owners += [word if word < 0 else first + word for word in words]
    sentences = Packing.of([len(ids) for ids, _ in tokenized])
    return TextBatch(_indices(tokens), sentences, _indices(owners))


def pack_audio(
    samples: Sequence[Sample], first_words: list[int], encoder: AudioEncoder
) -> AudioBatch:
    spans = [np.zeros((0, 2), int)]
    words: list[int] = []
    clips, firsts, total = [], [], 0
    for sample, first_word in zip(samples, first_words, strict=True):
        firsts.append(-1 if sample.audio is None else total)
        if sample.audio is None:
            continue
        if sample.audio_features is None:
            clips.append(_prepare_audio(sample.audio, encoder))
        else:
            clips.append(as_tensor(sample.audio_features))
        frames = len(clips[-1])
        spans.append(total + np.minimum(np.asarray(sample.spans), (frames - 1, frames)))
        words += range(first_word, first_word + len(spans[-1]))
        total += frames
    start, stop = np.concatenate(spans).T
    counts = stop - start
    # Each word's rows count up from its start.
    frame = np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)
    return AudioBatch(
        rows=torch.cat(clips) if clips else _no_rows(encoder),
        clips=Packing.of([len(clip) for clip in clips]),
        frame=_indices(frame),
        word=_indices(np.repeat(words, counts)),
        first=_indices(firsts),
    )


def _indices(values: Sequence[int] | np.ndarray) -> Tensor:
    """NumPy reads a list several times as fast as `torch.tensor` does."""
    return torch.from_numpy(np.asarray(values, np.int64))


def _prepare_audio(audio: np.ndarray, encoder: AudioEncoder) -> Tensor:
    if not (encoder.takes_int16 and audio.dtype == np.int16):
        audio = audio.astype(np.float32)
    if len(audio) < SAMPLES_PER_FRAME:
        audio = np.pad(audio, (0, SAMPLES_PER_FRAME - len(audio)))
    return encoder.prepare(as_tensor(audio))


def _no_rows(encoder: AudioEncoder) -> Tensor:
    """Of the right shape, for an encoder that is called even without sound."""
    if encoder.joins_workers:
        return _prepare_audio(np.zeros(0, np.int16), encoder)[:0]
    return torch.zeros(0)


def to_device(batch: Any, device: torch.device) -> Any:
    """Move a tensor, or named tuples of them to any depth."""
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=True)
    if not isinstance(batch, tuple):
        return batch
    return type(batch)(*(to_device(part, device) for part in batch))
