"""A model's scores on a corpus."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation import sync
from jegal.evaluation.corpus import score_corpus
from jegal.evaluation.embedding import ChunkResult, ClipChunk, embed_chunk
from jegal.evaluation.scores import Scores
from jegal.inference.model import JegalModel
from jegal.inference.synchrony import open_synchrony
from jegal.jobs.executor import Work, execute_all
from jegal.jobs.features import check_crops, ensure_audio_features, ensure_features
from jegal.jobs.record_scores import record_scores
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.models.folder import read_description
from jegal.registry.loading import StoredModel, fetched
from jegal.settings import EvaluationSettings
from jegal.storage import Location
from jegal.training.compatibility import check_fits
from jegal.workspace import workspace_at

# Given a model's folder and a reader, makes the function that scores a chunk.
Scorer = Callable[[Path, SampleReader], Callable[[Any], Any]]


def evaluate(
    model: str | Path | StoredModel,
    corpus: Corpus,
    split: str = "test",
    settings: EvaluationSettings = EvaluationSettings(),
    workspace: Location | None = None,
    by: str | None = None,
) -> Scores:
    """Score a split, and record a registered version's scores in MLflow.

    `by` is a manifest's column, each value of which is also scored alone.
    """
    workspace = workspace or workspace_at(None)
    opened = nullcontext(model) if isinstance(model, StoredModel) else fetched(model, workspace)
    with opened as stored:
        description = read_description(stored.folder)
        check_fits(description, corpus)
        embed = partial(_embed, stored.folder, corpus, split)
        try_sync = partial(_try_sync, stored.folder, corpus, split)
        scores = score_corpus(
            stored.name, description, corpus, split, settings, by, embed, try_sync
        )
    # Scores on a gallery of another size must not be recorded as the model's usual ones.
    if settings.max_clips == description.settings.evaluation.max_clips:
        record_scores(scores, stored, workspace)
    return scores


def _embed(folder: Path, corpus: Corpus, split: str, chunks: list[ClipChunk]) -> list[ChunkResult]:
    model, visual = read_description(folder), ensure_features(corpus, folder, split)
    audio = ensure_audio_features(corpus, model.settings.model, model.inputs.audio_revision, split)
    read = SampleReader(corpus.root, visual, audio)
    seconds = [len(chunk.clips) for chunk in chunks]  # counting a clip as a second
    return execute_all(_work(_task_scorer, folder, read, chunks, seconds), corpus.root)


def _try_sync(
    folder: Path, corpus: Corpus, split: str, chunks: list[sync.SyncChunk]
) -> list[sync.Outcomes]:
    inputs = read_description(folder).inputs
    visual = check_crops(corpus) if inputs.visual == "rgb" else None
    if inputs.visual_revision:  # each frame's features depend on that frame alone
        visual = ensure_features(corpus, folder, split)
    read = SampleReader(corpus.root, visual)
    seconds = [sum(track.frames for track in chunk.tracks) / FRAME_RATE for chunk in chunks]
    return execute_all(_work(_sync_scorer, folder, read, chunks, seconds), corpus.root)


def _work(
    scorer: Scorer,
    folder: Path,
    read: SampleReader,
    chunks: Sequence[Any],
    seconds: Sequence[float],
) -> Work[Any]:
    worker = partial(_open_scorer, scorer, SerialisedModel.of(folder), read)
    return Work("Scoring", worker, chunks, seconds, gpu=True, light=True)


def _task_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Any]:
    return partial(embed_chunk, JegalModel(folder).encoder, read)


def _sync_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Any]:
    return partial(sync.try_chunk, open_synchrony(folder), read)


def _open_scorer(
    scorer: Scorer, serialised: SerialisedModel, read: SampleReader
) -> Callable[[Any], Any]:
    with serialised.unpacked() as folder:
        return scorer(folder, read)
