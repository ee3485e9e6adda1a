"""The scores after each epoch, by which training keeps its best weights."""

from collections.abc import Collection
from functools import partial

import torch

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation import sync
from jegal.evaluation.embedding import ClipChunk, embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise, validation_score
from jegal.evaluation.skill import measure_skill
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.synchrony import Synchrony
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.jegal import Jegal
from jegal.models.precision import training_dtype
from jegal.models.skill import Skill
from jegal.settings import Settings
from jegal.training.history import SCORE
from jegal.training.trainer import Trainer

_CURVES = (
    *("retrieval_r10", "retrieval_r10_matched", "spotting", "spotting_swapped", "speaker_2"),
    *("sync_25", "sync_100"),
)


def validating_trainer(
    network: Jegal | SyncNetwork,
    corpus: Corpus,
    features: str | None,
    settings: Settings,
    device: torch.device,
    seen: Collection[str] = (),
) -> Trainer:
    """A trainer for the corpus's train split that is scored on its validation split.

    `features` names what is read in place of keypoints, as for `SampleReader`. Tracks with the
    fingerprints `seen` were trained on before, so they do not validate.
    """
    audio = network.audio_encoder.stored_as if isinstance(network, Jegal) else None
    read = SampleReader(corpus.root, features, audio)
    dtype = training_dtype(settings.training.precision, device)
    held_out = corpus.tracks("validation", without=seen)
    limit = settings.evaluation.max_validation_clips
    if isinstance(network, Jegal):
        chunks = plan_chunks(held_out, limit, quick=True)
        validate = partial(_score_jegal, chunks, read, device, dtype)
    else:
        shape = (len(network.layout), 3) if network.layout else FRAME_SHAPE
        trials = sync.plan_sync(held_out, limit, quick=True)
        validate = partial(_score_gestsync, trials, read, shape, device, dtype)
    clips = ClipDataset(corpus.tracks("train"), read, settings.training)
    return Trainer(network, clips, validate, settings, device)


def validation_skill(
    network: Jegal,
    corpus: Corpus,
    features: str | None,
    settings: Settings,
    device: torch.device,
    seen: Collection[str] = (),
) -> Skill | None:
    """On the tracks that `validating_trainer` scores, given the same arguments."""
    dtype = training_dtype(settings.training.precision, device)
    encoder, read = ArrayEncoder(network.eval(), device, dtype), SampleReader(corpus.root, features)
    return measure_skill(encoder, read, corpus.tracks("validation", without=seen))


def _score_jegal(
    chunks: list[ClipChunk],
    read: SampleReader,
    device: torch.device,
    dtype: torch.dtype,
    network: Jegal,
) -> dict[str, float]:
    encoder = ArrayEncoder(network, device, dtype)
    metrics = summarise(embed_chunk(encoder, read, chunk) for chunk in chunks)
    return _history_row(validation_score(metrics), metrics)


def _score_gestsync(
    chunks: list[sync.SyncChunk],
    read: SampleReader,
    frame_shape: tuple[int, ...],
    device: torch.device,
    dtype: torch.dtype,
    network: SyncNetwork,
) -> dict[str, float]:
    synchrony = Synchrony(network, frame_shape, device, dtype)
    outcomes = sync.joined(sync.try_chunk(synchrony, read, chunk) for chunk in chunks)
    metrics = sync.sync_metrics(outcomes)
    return _history_row(sync.sync_validation_score(metrics), metrics)


def _history_row(score: float, metrics: dict[str, float]) -> dict[str, float]:
    return {SCORE: score} | {f"validation_{k}": metrics[k] for k in _CURVES if k in metrics}
