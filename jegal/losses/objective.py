"""Equation 5: the phrase loss and the gesture-word loss, weighted by β."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.losses.contrastive import info_nce
from jegal.losses.coupling import coupling_scores
from jegal.losses.gather import gather_rows
from jegal.losses.pooling import candidate_scores, pool_own_words
from jegal.models.packing import Packing
from jegal.settings import LossSettings


class Embedded(NamedTuple):
    """n clips as packed unit vectors: those of one worker, or for a user's loss the whole batch."""

    frames: Tensor  # [total frames, D]
    clips: Packing  # which frames belong to which clip
    words: Tensor  # [total words, D]
    sentences: Packing  # which words belong to which clip
    spans: Tensor  # [total words, 2]: each word's first and stop frames in its clip
    origins: Tensor  # [n, 3]: a number for the clip's file, then its first and stop frames there
    sync: Tensor | None = None  # [n], each clip's frame-level loss


class Losses(NamedTuple):
    """One worker's share: the sum over workers is the mean over the whole batch."""

    total: Tensor
    phrase: Tensor
    coupling: Tensor
    sync: Tensor


def jegal_loss(own: Embedded, settings: LossSettings) -> Losses:
    """This worker's gestures against every worker's content."""
    words, _ = gather_rows(own.words)
    rows, first = gather_rows(torch.cat([own.sentences.counts[:, None], own.origins], dim=1))
    sentences, origins = Packing.of(rows[:, 0]), rows[:, 1:]
    ignored = _overlapping(own.origins, origins, first)

    def contrast(scores: Tensor) -> Tensor:
        return info_nce(scores, settings.temperature, first, ignored, settings.symmetric)

    # A term without weight is not computed, and is reported as 0.
    phrase = coupling = words.new_zeros(())
    if settings.beta > 0:
        gestures = F.normalize(own.clips.mean(own.frames), dim=1)
        contents = F.normalize(sentences.mean(words), dim=1)
        phrase = contrast(gestures @ contents.T)
    if settings.beta < 1:
        if settings.pooling == "literal":
            pooled = pool_own_words(
                own.frames, own.clips, own.words, own.spans, own.sentences, settings
            )
            scores = coupling_scores(pooled, own.sentences, words, sentences)
        else:
            spans, _ = gather_rows(own.spans)
            durations = origins[:, 2] - origins[:, 1]
            scores = candidate_scores(
                own.frames, own.clips, words, spans, sentences, durations, settings
            )
        coupling = contrast(scores)
    sync = words.new_zeros(()) if own.sync is None else own.sync.sum() / len(origins)
    total = settings.beta * phrase + (1 - settings.beta) * coupling + settings.sync_weight * sync
    return Losses(total, phrase, coupling, sync)


def _overlapping(own: Tensor, everyone: Tensor, first: int) -> Tensor:
    """[n, N]: other clips that overlap ours in one file, and so are no true negatives."""
    file, start, stop = own[:, :, None].unbind(1)
    overlap = (file == everyone[:, 0]) & (start < everyone[:, 2]) & (everyone[:, 1] < stop)
    overlap.diagonal(first).fill_(False)
    return overlap
