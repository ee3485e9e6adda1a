"""Turning sources into a corpus.

The stages run one after another, each on all the cores or the whole cluster, so that no core waits
for a slower stage and no worker holds two stages' models.
"""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from jegal.corpus.cutting import Part, plan_parts
from jegal.corpus.identity import identify_all
from jegal.corpus.listing import match_listing
from jegal.corpus.probing import probe_for_corpus
from jegal.corpus.reading import Corpus
from jegal.corpus.splits import explain_splits, straddling_speakers
from jegal.corpus.stages import Stages, part_file, speech_file, staging
from jegal.corpus.writing import (
    check_target,
    open_for_writing,
    stored_layout,
    stored_sources,
    write_catalogue,
)
from jegal.errors import JegalError, rejection, warn_rejected
from jegal.jobs.executor import Executor, Work
from jegal.jobs.isolation import Failure
from jegal.keypoints.layouts import Layout
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.source import Source
from jegal.recordings.sources import list_sources
from jegal.recordings.speech import ignores_tier
from jegal.settings import PreprocessSettings
from jegal.speech.transcriber import fetch_speech_models
from jegal.storage import Location
from jegal.workspace import check_lasting, exclusively

log = logging.getLogger(__name__)

_LISTED_REJECTIONS = 20
_SOURCE_KEY = re.compile("[0-9a-f]{20}")


@dataclass(frozen=True)
class Preprocessed:
    processed: int
    skipped: int  # already in the corpus, or listed twice
    rejected: list[dict[str, str]]
    coverage: dict[str, int]
    corpus: str  # its folder
    split_by: str


class NothingUsable(JegalError):
    result: Preprocessed


def preprocess(
    source: str, root: Location, settings: PreprocessSettings, **reading: Unpack[ReadingOptions]
) -> Preprocessed:
    check_lasting(root, "--out")
    sources = with_options(list_sources(source), reading)
    identified = identify_all(sources)
    found = sum(entry.reason is None for entry in identified)
    if len(sources) > 1:
        log.info("Found %d of the %d listed sources.", found, len(sources))
    if untiered := [item.name for item in sources if ignores_tier(item)]:
        log.warning(
            "All the words count, whatever `tier` says, where no transcript has tiers: "
            "%d of the sources, such as %s.", len(untiered), untiered[0],
        )  # fmt: skip

    check_target(root)  # before a lock is left in it
    with exclusively(root):
        open_for_writing(root, settings)
        origin = str(Location.of(source))
        listed = match_listing(root, origin, zip(identified, sources, strict=True))
        done = stored_sources(root, set(listed))
        new = {k: item for k, (entry, item) in listed.items() if k not in done and not entry.reason}
        failures = _run_stages(new, Location.of(source), root, settings) if new else {}
        entries = [
            entry._replace(reason=entry.reason or failures.get(key))
            for key, (entry, _) in listed.items()
        ]
        catalogue = write_catalogue(root, origin, entries)
        _clear_staging(root, keep=set(failures))

    refused = [row for row in catalogue if row["source"] in listed and row["reason"]]
    processed = len(new.keys() - {row["source"] for row in refused})
    return Preprocessed(
        processed=processed,
        skipped=max(len(sources), len(listed)) - processed - len(refused),
        rejected=[{"video": row["video"], "reason": row["reason"]} for row in refused],
        coverage={"found": found, "listed": len(sources)},
        corpus=str(root),
        split_by=Corpus(root).split_by,
    )


def report(result: Preprocessed) -> None:
    """Say what was done. With nothing usable, that is an error of one line."""
    if not result.processed and not result.skipped:
        first, more = result.rejected[0], len(result.rejected) - 1
        others = f" (and {more} more, which `jegal inspect` lists)" if more else ""
        error = NothingUsable(f"nothing could be used. {rejection(first)}{others}")
        error.result = result
        raise error
    warn_rejected(*result.rejected[:_LISTED_REJECTIONS])
    counts = result.processed, result.skipped, len(result.rejected)
    rule = explain_splits(result.split_by, straddling_speakers(Corpus(result.corpus).index))
    log.info("Processed %d, skipped %d as already done, rejected %d. %s", *counts, rule)


def _run_stages(
    sources: dict[str, Source], origin: Location, root: Location, settings: PreprocessSettings
) -> dict[str, str]:
    """Returns the reason for each source that failed."""
    failures: dict[str, str] = {}
    staged = set(staging(root).files())

    def run(stage: str, title: str, items: Sequence[Any], **how: Any) -> None:
        worker = partial(_stage, stage, root, settings)
        for item, result in executor.map(Work(title, worker, items, **how)):
            if isinstance(result, Failure):
                failures[(item[0] if isinstance(item, list) else item).key] = result.reason

    with Executor(reads=[origin], writes=[root]) as executor:
        plans = _probe(executor, sources, partial(_prober, settings, stored_layout(root)), failures)
        parts = [part for plan in plans for part in plan if part_file(root, part) not in staged]
        speaking = dict.fromkeys(p.for_speech for p in parts if p.probe.needs_speech_model)
        unheard = [part for part in speaking if speech_file(root, part) not in staged]
        _fetch_shared_models(unheard, settings)
        run("find_words", "Words", unheard, seconds=[part.seconds for part in unheard], gpu=True)

        parts = [part for part in parts if part.key not in failures]
        filmed = any(part.source.video for part in parts)
        lengths = [part.seconds for part in parts] if filmed else None
        run("find_tracks", "People", parts, seconds=lengths)

        split = [plan for plan in plans if len(plan) > 1 and plan[0].key not in failures]
        run("join", "Joining", split)
    return failures


def _probe(
    executor: Executor,
    sources: dict[str, Source],
    worker: Callable[[], Callable[[tuple[str, Source]], Any]],
    failures: dict[str, str],
) -> list[list[Part]]:
    plans = []
    for (key, source), result in executor.map(Work("Checking", worker, list(sources.items()))):
        if isinstance(result, Failure):
            failures[key] = result.reason
        else:
            plans.append(plan_parts(source, key, result))
    return plans


def _prober(settings: PreprocessSettings, layout: Layout) -> Callable[[tuple[str, Source]], Any]:
    return lambda item: probe_for_corpus(item[1], settings, layout)


def _stage(name: str, root: Location, settings: PreprocessSettings) -> Callable[[Any], None]:
    return getattr(Stages(root, settings), name)


def _fetch_shared_models(parts: list[Part], settings: PreprocessSettings) -> None:
    """A wrong name for the recogniser is one error here, and not one for every source."""
    if settings.asr and any(part.probe.transcribed for part in parts):
        fetch_speech_models(settings.asr, languages=())


def _clear_staging(root: Location, keep: set[str]) -> None:
    """Delete staged files, except a failed source's finished parts and a user's own files."""
    folders = {file.parent for file in staging(root).files()}
    keys = {folder.name for folder in folders if _SOURCE_KEY.fullmatch(folder.name)}
    spent = folders & {staging(root, key) for key in keys - keep}
    for folder in [staging(root)] if spent == folders else spent:
        folder.delete()
    for file in (root / "tracks").files():
        if file.name.endswith(".partial"):  # left by a killed run
            file.delete()
