"""Models' scores on benchmark lists."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.embedding import ClipEmbedder, Job
from jegal.evaluation.benchmarks.files import ClipFiles
from jegal.evaluation.benchmarks.lists import Benchmark, ListedClip, Phrase
from jegal.evaluation.benchmarks.page import benchmark_page
from jegal.evaluation.benchmarks.results import ListResult, ModelResult, flat, score_list
from jegal.evaluation.benchmarks.scores import Embedded, Evidence
from jegal.inference.model import Model
from jegal.jobs.executor import Work, execute
from jegal.jobs.isolation import Failure
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.registry.client import Registry
from jegal.registry.loading import StoredModel
from jegal.spotting.word_vectors import reference_words
from jegal.storage import Location

log = logging.getLogger(__name__)

_REASONS_SHOWN = 5
_TAGGED = ("retrieval_r10", "spotting", "speaker_2", "boundary_iou", "gestured_auc")


def run_benchmarks(
    models: Sequence[StoredModel],
    benchmarks: Sequence[Benchmark],
    files: dict[ListedClip, ClipFiles],
    videos: Location,
) -> list[ModelResult]:
    """A clip that fails for one model is missing for all, so that they can be compared."""
    lone_words = any(benchmark.kind.startswith("GRW") for benchmark in benchmarks)
    facts = []
    for stored in models:
        try:
            model = Model(stored.folder, device="cpu")
            model.visual.check_reads_video()
        except JegalError as error:
            raise JegalError(f"{stored.name} cannot be scored: {error}") from error
        reference = reference_words(model.encoder) if lone_words else None
        facts.append((bool(model.description.origin.get("synthetic")), reference))

    phrases: dict[ListedClip, dict[Phrase, None]] = {c: {} for b in benchmarks for c in b.clips}
    for row in (row for benchmark in benchmarks for row in benchmark.rows):
        phrases[row.clip][row.words] = None
    jobs = [Job(clip, found, tuple(phrases[clip])) for clip, found in files.items()]
    log.info("Found %d of %d clips in %s.", len(jobs), len(phrases), videos)
    embedded: dict[ListedClip, list[Embedded]] = {}
    failures = {}
    for job, result in _embed(models, jobs, videos):
        if not isinstance(result, Failure):
            embedded[job.clip] = result
        else:
            failures[job.clip] = result.reason.removeprefix(f"{job.files.video.name}: ")
    commonest = Counter(failures.values()).most_common(_REASONS_SHOWN)
    if not embedded:
        raise JegalError(f"no clip could be embedded, most often because {commonest[0][0]}")
    for reason, count in commonest:
        log.warning("Left out %d clip(s): %s", count, reason)
    reasons = {c.name: failures.get(c, "it has no file") for c in phrases if c not in embedded}

    results = []
    for index, (stored, (synthetic, reference)) in enumerate(zip(models, facts, strict=True)):
        own = {clip: each[index] for clip, each in embedded.items()}
        lists = [score_list(Evidence(benchmark, own, reference)) for benchmark in benchmarks]
        results.append(
            ModelResult(
                model=stored.name, trained_on_synthetic=synthetic, lists=lists, reasons=reasons
            )
        )
    return results


def _embed(
    models: Sequence[StoredModel], jobs: list[Job], videos: Location
) -> Iterator[tuple[Job, list[Embedded] | Failure]]:
    worker = partial(_embedder, [SerialisedModel.of(model.folder) for model in models])
    seconds = [job.clip.frames / FRAME_RATE for job in jobs]
    return execute(Work("Embedding", worker, jobs, seconds, gpu=True), videos)


def _embedder(serialised_models: list[SerialisedModel]) -> ClipEmbedder:
    return ClipEmbedder([serialised.open() for serialised in serialised_models])


def record(result: ModelResult, model: StoredModel, workspace: Location) -> None:
    """Put a registered version's scores and report in its run, and the main ones in its tags."""
    if model.version is None or model.version.run_id is None:
        return
    metrics: dict[str, float] = {}
    tags = {}
    for listed in result.lists:
        key, figures = _key(listed), flat(listed.scores) | listed.coverage
        for score in listed.scores:
            figures[f"{score.name}_low"], figures[f"{score.name}_high"] = score.interval
            if score.name in _TAGGED:
                tags[f"{key}_{score.name}"] = f"{score.value:.1f}"
        metrics |= {f"{key}/{name}": value for name, value in figures.items()}
        tags[f"{key}_coverage"] = "{found}/{listed}".format(**listed.coverage)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "+".join(map(_key, result.lists)) + ".html")
        report.write_text(benchmark_page([result]), encoding="utf-8")
        try:
            registry = Registry(workspace)
            registry.log_metrics(model.version.run_id, metrics)
            registry.log_files(model.version.run_id, [report])
            registry.tag(model.version, tags)
        except JegalError as error:  # a read-only login, say
            log.warning("The scores were not recorded. %s", error)


def _key(result: ListResult) -> str:
    """Only the whole released list gets the plain name, so nothing else can pass for it."""
    name = result.benchmark.kind.lower().replace("-", "_")
    name += "" if result.released else f".{result.benchmark.fingerprint[:8]}"
    return name + (".partial" if result.missing else "")
