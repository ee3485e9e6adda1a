"""Equation 5: the phrase loss and the gesture-word loss, weighted by β."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from jegal.losses.candidates import candidate_scores
from jegal.losses.contrastive import info_nce
from jegal.losses.coupling import coupling_scores
from jegal.losses.gather import GlobalBatch, gather_rows
from jegal.losses.pooling import pool_own_words
from jegal.models.packing import Packing, upload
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


def global_batch(own: Embedded) -> GlobalBatch:
    return GlobalBatch.gather(own.clips.counts, own.sentences.counts, own.origins, own.spans)


def jegal_loss(
    own: Embedded, batch: GlobalBatch, settings: LossSettings, dtype: torch.dtype = torch.float32
) -> dict[str, Tensor]:
    """This worker's gestures against every worker's content. `dtype` is the networks'.

    Returns its share of each term before weighting, and of their weighted sum, `loss`. The sum of
    the shares over the workers is the mean over the whole batch.
    """
    words = gather_rows(own.words, batch.by_worker(batch.word_counts))
    scores = {}
    if settings.beta > 0:
        gestures = F.normalize(own.clips.mean(own.frames), dim=1)
        sentences = Packing.of(batch.word_counts).to(words.device)
        scores["phrase"] = gestures @ F.normalize(sentences.mean(words), dim=1).T
    if settings.beta < 1 and settings.pooling == "literal":
        pooled = pool_own_words(
            own.frames, own.clips, own.words, own.spans, own.sentences, settings
        )
        scores["coupling"] = coupling_scores(pooled, own.sentences, words, batch.word_counts)
    elif settings.beta < 1:
        scores["coupling"] = candidate_scores(own.frames, words, batch, settings, dtype)
    first = batch.own.start
    ignored = _overlapping(own.origins, upload(batch.origins, words.device), first)
    stacked = torch.stack([*scores.values()])  # so that both terms share their collectives
    values = info_nce(stacked, settings.temperature, first, ignored, settings.symmetric)
    # A term without weight is not computed, and is reported as 0.
    terms, zero = dict(zip(scores, values, strict=True)), words.new_zeros(())
    phrase, coupling = terms.get("phrase", zero), terms.get("coupling", zero)
    total = settings.beta * phrase + (1 - settings.beta) * coupling
    losses = {"loss": total, "phrase_loss": phrase, "coupling_loss": coupling}
    if own.sync is not None:
        losses["sync_loss"] = own.sync.sum() / len(batch.origins)
        losses["loss"] = total + settings.sync_weight * losses["sync_loss"]
    return losses


def _overlapping(own: Tensor, everyone: Tensor, first: int) -> Tensor:
    """[n, N]: other clips that overlap ours in one file, and so are no true negatives."""
    file, start, stop = own[:, :, None].unbind(1)
    overlap = (file == everyone[:, 0]) & (start < everyone[:, 2]) & (everyone[:, 1] < stop)
    overlap.diagonal(first).zero_()
    return overlap
