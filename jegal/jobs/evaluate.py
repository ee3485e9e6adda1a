"""A model's scores on a corpus."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.corpus.track import Track
from jegal.errors import JegalError
from jegal.evaluation import sync
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.groups import grouped
from jegal.evaluation.protocol import count_clips, plan_chunks, summarise
from jegal.evaluation.scores import Scores
from jegal.inference.model import Model
from jegal.inference.synchrony import open_synchrony
from jegal.jobs.executor import Work, execute_all
from jegal.jobs.features import check_crops, ensure_audio_features, ensure_features
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.models.folder import Description, read_description
from jegal.registry.client import Registry
from jegal.registry.loading import StoredModel
from jegal.settings import EvaluationSettings
from jegal.storage import Location
from jegal.training.compatibility import check_fits

log = logging.getLogger(__name__)

_TAGGED = ("retrieval_r10", "retrieval_r10_matched", "spotting", "speaker_2", "sync_100", "sync_25")

# Given a model's folder and a reader, makes the function that scores a chunk.
Scorer = Callable[[Path, SampleReader], Callable[[Any], Any]]


def evaluate(
    model: StoredModel,
    corpus: Corpus,
    split: str,
    settings: EvaluationSettings,
    workspace: Location,
    by: str | None = None,
) -> Scores:
    """`by` is a manifest's column, each value of which is also scored alone."""
    description = read_description(model.folder)
    check_fits(description, corpus)
    tracks, sources = _unseen_tracks(corpus, split, description), corpus.sources()
    groups = grouped(tracks, by) if by and tracks else {}
    scores = Scores(
        model=model.name,
        split=split,
        split_by=corpus.split_by,
        synthetic=corpus.synthetic,
        coverage={"found": sum(not row["reason"] for row in sources), "listed": len(sources)},
        by={value: {"metrics": {}, "intervals": {}} for value in groups},
    )
    if description.kind == "gestsync" or settings.sync:
        scores = _with_sync(scores, model.folder, corpus, tracks, groups, settings.max_clips)
    if description.kind == "jegal":
        scores = _with_tasks(scores, model.folder, corpus, tracks, groups, settings.max_clips)
    if settings.max_clips == description.settings.evaluation.max_clips:
        try:
            _record(scores, model, corpus, description, workspace)
        except JegalError as error:  # a read-only login, say
            log.warning("The scores were not recorded. %s", error)
    return scores


def _with_tasks(
    scores: Scores,
    folder: Path,
    corpus: Corpus,
    tracks: list[Track],
    groups: dict[str, list[Track]],
    limit: int,
) -> Scores:
    if not (chunks := plan_chunks(tracks, limit)):
        raise _too_small(scores.split, "fewer than two clips")
    # A group is a gallery of its own.
    plans = [chunks, *(plan_chunks(members, limit) for members in groups.values())]
    everything = [chunk for plan in plans for chunk in plan]
    features = ensure_features(corpus, folder, scores.split)
    model = read_description(folder)
    audio = ensure_audio_features(
        corpus, model.settings.model, model.inputs.audio_revision, scores.split
    )
    read = SampleReader(corpus.root, features, audio)
    size = sum(count_clips(everything).values())
    results = iter(_score(_task_scorer, everything, size, folder, corpus.root, read))
    whole, *parts = (summarise(list(islice(results, len(plan)))) for plan in plans)
    for value, metrics in zip(groups, parts, strict=True):
        scores.by[value]["metrics"] |= metrics
    matched = next((chunk for chunk in chunks if chunk.matched), None)
    return replace(
        scores,
        metrics=scores.metrics | whole,
        clips=scores.clips | count_clips(chunks),
        matched_seconds=matched.clips[0].frames / FRAME_RATE if matched else None,
        spotting_targets="marked words" if chunks[0].marked else "all words",
    )


def _with_sync(
    scores: Scores,
    folder: Path,
    corpus: Corpus,
    tracks: list[Track],
    groups: dict[str, list[Track]],
    limit: int,
) -> Scores:
    if not (chunks := sync.plan_sync(tracks, limit)):
        raise _too_small(scores.split, "no 5 s in one shot, with sound,")
    description, too_short = read_description(folder), sync.too_short(tracks)
    crops = check_crops(corpus) if description.inputs.visual == "rgb" else None
    if description.inputs.visual_revision:  # each frame's features depend on that frame alone
        crops = ensure_features(corpus, folder, scores.split)
    read = SampleReader(corpus.root, crops)
    # A group has its own sample, so that a small one is not left out, and its own rival voices.
    plans = [chunks, *(sync.plan_sync(members, limit) for members in groups.values())]
    everything = [chunk for plan in plans for chunk in plan]
    seconds = sum(track.frames for chunk in everything for track in chunk.tracks) // FRAME_RATE
    results = iter(_score(_sync_scorer, everything, seconds, folder, corpus.root, read))
    joined = [sync.joined(islice(results, len(plan))) for plan in plans]
    if description.kind == "jegal":  # which has a speaker task of its own
        joined = [{k: v for k, v in own.items() if not k.startswith("speaker")} for own in joined]
    outcomes, *parts = joined
    by = {
        value: {"metrics": sync.sync_metrics(own), "intervals": sync.sync_intervals(own)}
        for value, own in zip(groups, parts, strict=True)
    }
    return replace(
        scores,
        metrics=sync.sync_metrics(outcomes),
        intervals=sync.sync_intervals(outcomes),
        clips={name: len(outcomes[name][0]) for name in too_short if name in outcomes},
        too_short=too_short,
        by=by,
    )


def _too_small(split: str, lack: str) -> JegalError:
    hint = "" if split == "all" else ": the corpus is too small to split. --split all uses it whole"
    return JegalError(f"the {split} split has {lack} to score{hint}")


def _score(
    scorer: Scorer,
    chunks: Sequence[Any],
    clips: int,
    folder: Path,
    root: Location,
    read: SampleReader,
) -> list[Any]:
    worker = partial(_open_scorer, scorer, SerialisedModel.of(folder), read)
    seconds = [clips / len(chunks)] * len(chunks)  # counting a clip as a second
    return execute_all(Work("Scoring", worker, chunks, seconds, gpu=True, light=True), root)


def _task_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Any]:
    return partial(embed_chunk, Model(folder).encoder, read)


def _sync_scorer(folder: Path, read: SampleReader) -> Callable[[Any], Any]:
    return partial(sync.try_chunk, open_synchrony(folder), read)


def _open_scorer(
    scorer: Scorer, serialised: SerialisedModel, read: SampleReader
) -> Callable[[Any], Any]:
    with serialised.unpacked() as folder:
        return scorer(folder, read)


def _unseen_tracks(corpus: Corpus, split: str, description: Description) -> list[Track]:
    tracks = corpus.tracks(split)
    unseen = corpus.tracks(split, without=description.training_fingerprints)
    held_out = split in ("validation", "test")
    if len(unseen) < len(tracks):
        fate = "are left out" if held_out else "are included"
        log.warning(
            "%d track(s) that the model was trained on %s.", len(tracks) - len(unseen), fate
        )
    return unseen if held_out else tracks


def _record(
    scores: Scores,
    model: StoredModel,
    corpus: Corpus,
    description: Description,
    workspace: Location,
) -> None:
    if model.version is None or model.version.run_id is None:
        return
    # Scores on another corpus must not overwrite those on the model's own.
    own = description.origin.get("corpus") == corpus.identity()
    prefix = scores.split if own else f"{corpus.identity()}.{scores.split}"
    registry = Registry(workspace)
    metrics = scores.metrics
    registry.log_metrics(model.version.run_id, {f"{prefix}/{k}": v for k, v in metrics.items()})
    registry.tag(
        model.version, {f"{prefix}_{k}": f"{metrics[k]:.1f}" for k in _TAGGED if k in metrics}
    )
