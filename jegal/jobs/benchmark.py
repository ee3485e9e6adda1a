"""Models' scores on benchmark lists."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.embedding import ClipEmbedder, ClipJob
from jegal.evaluation.benchmarks.evidence import ClipVectors, Evidence
from jegal.evaluation.benchmarks.files import find_files
from jegal.evaluation.benchmarks.lists import BenchmarkList, ListedClip
from jegal.evaluation.benchmarks.reading import read_lists
from jegal.evaluation.benchmarks.scoring import phrases_by_clip, report_failures, score_list
from jegal.evaluation.scores import Scores
from jegal.inference.model import JegalModel
from jegal.jobs.executor import Work, execute
from jegal.jobs.isolation import Failure
from jegal.jobs.kept import KeptResults, key_of
from jegal.jobs.record_scores import record_scores
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.models.folder import Description
from jegal.progress import progress_bar
from jegal.registry.loading import StoredModel
from jegal.spotting.word_vectors import reference_words
from jegal.storage import Location

log = logging.getLogger(__name__)


def benchmark(
    models: Sequence[AbstractContextManager[StoredModel]],
    lists: Sequence[str | Path],
    videos: str | Path,
    workspace: Location,
) -> list[Scores]:
    """Score each model on the lists' clips in `videos`, and record registered versions' scores.

    The models are opened only once the lists and the videos have been checked. Each clip's vectors
    are kept in `workspace`, so that a rerun embeds only what is missing.
    """
    if not (models and lists):
        raise JegalError("give at least one model and one benchmark list")
    folder = Location.of(videos)
    listed = read_lists(lists)
    phrases = phrases_by_clip(listed)
    jobs = [
        ClipJob(clip, files, phrases[clip]) for clip, files in find_files(phrases, folder).items()
    ]
    if not jobs:
        raise JegalError(
            f"{folder} has none of the listed clips, such as {next(iter(phrases)).stem}.mp4: "
            "`jegal fetch-benchmark` downloads them"
        )
    with ExitStack() as held:
        stored = [held.enter_context(model) for model in models]
        facts = [_check_model(model, listed) for model in stored]
        log.info("Found %d of %d clips in %s.", len(jobs), len(phrases), folder)
        embedded, failures = _embed(stored, jobs, folder, workspace)
    report_failures(failures, len(jobs))
    missing = {c.name: failures.get(c, "it has no file") for c in phrases if c not in embedded}

    results = []
    for index, (model, (description, reference)) in enumerate(zip(stored, facts, strict=True)):
        own = {clip: each[index] for clip, each in embedded.items()}
        evidence = [
            Evidence(each, own, reference, description.lone_word_threshold) for each in listed
        ]
        sections = []
        with progress_bar("Ranking", sum(len(each.rows) for each in evidence)) as bar:
            for each in evidence:
                sections.append(score_list(each))
                bar.update(len(each.rows))
        synthetic = bool(description.origin.get("synthetic"))
        scores = Scores(
            model=model.name, trained_on_synthetic=synthetic, sections=sections, missing=missing
        )
        record_scores(scores, model, model.workspace or workspace)
        results.append(scores)
    return results


def _check_model(
    stored: StoredModel, lists: list[BenchmarkList]
) -> tuple[Description, np.ndarray | None]:
    """Its description, and its reference words if a list needs them."""
    try:
        model = JegalModel(stored.folder, device="cpu")
        model.visual.check_reads_video()
    except JegalError as error:
        raise JegalError(f"{stored.name} cannot be scored: {error}") from error
    needed = any(listed.benchmark.needs_reference_words for listed in lists)
    reference = reference_words(model.encoder) if needed else None
    return model.description, reference


def _embed(
    models: Sequence[StoredModel], jobs: list[ClipJob], videos: Location, workspace: Location
) -> tuple[dict[ListedClip, list[ClipVectors]], dict[ListedClip, str]]:
    """Each clip's vectors by each model, and the reason for each clip that has none."""
    keys = {job.clip: key_of(*job.facts()) for job in jobs}
    with ExitStack() as stack:
        stores = [stack.enter_context(KeptResults(workspace, model.folder)) for model in models]
        embedded, failures = _load_kept(stores, jobs, list(keys.values())), {}
        if embedded:
            log.info("%d of them were embedded before.", len(embedded))
        jobs = [job for job in jobs if job.clip not in embedded]
        worker = partial(_embedder, [SerialisedModel(model.folder) for model in models])
        seconds = [job.clip.frames / FRAME_RATE for job in jobs]
        work = Work("Embedding", worker, jobs, seconds, gpu=True, tracks=True)
        for job, result in execute(work, videos):
            if isinstance(result, Failure):
                failures[job.clip] = result.reason.removeprefix(f"{job.files.video.name}: ")
                continue
            embedded[job.clip] = result
            for store, vectors in zip(stores, result, strict=True):
                store.save(keys[job.clip], vectors.arrays())
    return embedded, failures


def _load_kept(
    stores: list[KeptResults], jobs: list[ClipJob], keys: list[str]
) -> dict[ListedClip, list[ClipVectors]]:
    """The clips that every model has embedded."""
    found = defaultdict(list)
    for store in stores:
        for index, arrays in store.load(keys):
            found[jobs[index].clip].append(ClipVectors.of_arrays(arrays, jobs[index].phrases))
    return {clip: vectors for clip, vectors in found.items() if len(vectors) == len(stores)}


def _embedder(serialised_models: list[SerialisedModel]) -> ClipEmbedder:
    return ClipEmbedder([serialised.open() for serialised in serialised_models])
