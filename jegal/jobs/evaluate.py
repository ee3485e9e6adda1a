"""A model's scores on a corpus."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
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
from jegal.jobs.executor import Work, execute_each
from jegal.jobs.features import check_crops, ensure_audio_features, ensure_features
from jegal.jobs.kept import Arrays, KeptResults, decode, encode, key_of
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
Scorer = Callable[[Path, SampleReader], Callable[[Any], Arrays]]

_SECONDS_OF_A_LONG_JOB = 1000  # of clips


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
        job = _Job(stored.folder, corpus, split, workspace)
        scores = score_corpus(
            stored.name, description, corpus, split, settings, by, job.embed, job.try_sync
        )
        job.discard_kept()
    # Scores on a gallery of another size must not be recorded as the model's usual ones.
    if settings.max_clips == description.settings.evaluation.max_clips:
        record_scores(scores, stored, workspace)
    return scores


class _Job:
    """Runs the model on chunks. A long job keeps their results, so that its rerun resumes."""

    def __init__(self, model: Path, corpus: Corpus, split: str, workspace: Location) -> None:
        self._model, self._corpus, self._split, self._workspace = model, corpus, split, workspace
        self._kept: list[tuple[KeptResults, list[str]]] = []

    def embed(self, chunks: list[ClipChunk]) -> Iterator[ChunkResult]:
        corpus, split, model = self._corpus, self._split, read_description(self._model)
        visual = ensure_features(corpus, self._model, split)
        revision = model.inputs.audio_revision
        audio = ensure_audio_features(corpus, model.settings.model, revision, split)
        read = SampleReader(corpus.root, visual, audio)
        seconds = [len(chunk.clips) for chunk in chunks]  # counting a clip as a second
        keys = [
            key_of(
                [(c.track.source, c.track.row, c.first, c.stop) for c in chunk.clips],
                replace(chunk, clips=[]),
            )
            for chunk in chunks
        ]
        return map(ChunkResult.of_arrays, self._run(_task_scorer, read, chunks, seconds, keys))

    def try_sync(self, chunks: list[sync.SyncChunk]) -> Iterator[sync.Outcomes]:
        inputs = read_description(self._model).inputs
        visual = check_crops(self._corpus) if inputs.visual == "rgb" else None
        if inputs.visual_revision:  # each frame's features depend on that frame alone
            visual = ensure_features(self._corpus, self._model, self._split)
        read = SampleReader(self._corpus.root, visual)
        seconds = [sum(track.frames for track in chunk.tracks) / FRAME_RATE for chunk in chunks]
        keys = [key_of([(track.source, track.row) for track in chunk.tracks]) for chunk in chunks]
        return map(sync.outcomes_of, chunks, self._run(_sync_scorer, read, chunks, seconds, keys))

    def discard_kept(self) -> None:
        for kept, keys in self._kept:
            kept.discard(keys)

    def _run(
        self,
        scorer: Scorer,
        read: SampleReader,
        chunks: Sequence[Any],
        seconds: Sequence[float],
        keys: list[str],
    ) -> Iterator[Arrays]:
        """In order. Results wait in a temporary file, as they finish in any order."""
        places: dict[int, tuple[int, int]] = {}
        with tempfile.TemporaryFile() as waiting:

            def hold(index: int, arrays: Arrays) -> None:
                places[index] = waiting.tell(), waiting.write(encode(arrays))

            with ExitStack() as stack:
                kept = None
                if sum(seconds) > _SECONDS_OF_A_LONG_JOB:
                    kept = stack.enter_context(KeptResults(self._workspace, self._model))
                    keys = [key_of(self._corpus.identity(), key) for key in keys]
                    self._kept.append((kept, keys))
                    for index, arrays in kept.load(keys):
                        hold(index, arrays)
                left = [index for index in range(len(chunks)) if index not in places]
                worker = partial(_open_scorer, scorer, SerialisedModel(self._model), read)
                items, weights = [chunks[i] for i in left], [seconds[i] for i in left]
                work = Work("Scoring", worker, items, weights, gpu=True, light=True)
                for number, arrays in execute_each(work, self._corpus.root):
                    hold(left[number], arrays)
                    if kept:
                        kept.save(keys[left[number]], arrays)
            for _, (start, size) in sorted(places.items()):
                waiting.seek(start)
                yield decode(waiting.read(size))


def _task_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Arrays]:
    encoder = JegalModel(folder).encoder
    return lambda chunk: embed_chunk(encoder, read, chunk).arrays()


def _sync_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Arrays]:
    synchrony = open_synchrony(folder)
    return lambda chunk: sync.outcome_arrays(chunk, sync.try_chunk(synchrony, read, chunk))


def _open_scorer(
    scorer: Scorer, serialised: SerialisedModel, read: SampleReader
) -> Callable[[Any], Arrays]:
    with serialised.unpacked() as folder:
        return scorer(folder, read)
