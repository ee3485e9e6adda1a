"""Turning sources into a corpus.

The listing streams through this process, which keeps it in columns and the new sources compressed.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus import format, staging
from jegal.corpus.groups import Group, grouped, items_of
from jegal.corpus.identity import identify_each
from jegal.corpus.indexing import report_losses, with_other_origins, write_index
from jegal.corpus.listing import ENTRY_SCHEMA, Listed, Matcher, distinct_entries
from jegal.corpus.splits import explain_splits, straddling_speakers
from jegal.corpus.stages import NewSource
from jegal.corpus.writing import check_target, open_for_writing, remove_partial_files
from jegal.errors import JegalError, rejection, warn_rejected
from jegal.jobs.preprocess_stages import run_stages
from jegal.recordings.options import ReadingOptions, iter_with_options
from jegal.recordings.sources import iter_sources
from jegal.recordings.speech import ignores_tier
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.workspace import check_lasting, exclusively

log = logging.getLogger(__name__)

_LISTED_REJECTIONS = 20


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


class _Listing(NamedTuple):
    """What a command lists, matched with what the corpus holds."""

    entries: pa.Table  # each once
    earlier: pa.Table
    new: list[Group[NewSource]]
    new_keys: pa.ChunkedArray
    coverage: Counter[str]


def preprocess(
    source: str, root: Location, settings: PreprocessSettings, **reading: Unpack[ReadingOptions]
) -> Preprocessed:
    check_lasting(root, "--out")
    check_target(root)  # before a lock is left in it
    # A mistake in the listing should leave no empty corpus behind.
    listing = None if (root / format.DESCRIPTION).exists() else _list(source, reading, root)
    with exclusively(root) as lock:
        is_new = not (root / format.DESCRIPTION).exists()
        open_for_writing(root, settings)
        if listing is None or not is_new:
            listing = _list(source, reading, root)
        origin = Location.of(source)
        failures = run_stages(listing.new, origin, root, settings) if listing.new else {}

        entries = with_other_origins(origin.address, listing.entries, listing.earlier)
        report_losses(listing.earlier, entries, origin.address)
        keys, new_keys, coverage = listing.entries["source"], listing.new_keys, listing.coverage
        earlier_keys = listing.earlier["source"]
        del listing  # writing the index takes the most memory
        sources, split_by = write_index(root, entries, earlier_keys, failures, lock.check)
        staging.clear(root, keep=failures.keys())
        remove_partial_files(root)

    refused = sources.filter(sources["reason"].is_valid())
    refused = refused.filter(pc.is_in(refused["source"], keys))
    processed = len(new_keys) - len(new_keys.filter(pc.is_in(new_keys, refused["source"])))
    return Preprocessed(
        processed=processed,
        skipped=max(coverage["listed"], len(keys)) - processed - len(refused),
        rejected=refused.select(["video", "reason"]).to_pylist(),
        coverage={"found": coverage["found"], "listed": coverage["listed"]},
        corpus=str(root),
        split_by=split_by,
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
    index = format.read_table(
        Location(result.corpus) / format.INDEX, format.INDEX_SCHEMA, ["speaker", "split"]
    )
    rule = explain_splits(result.split_by, straddling_speakers(index))
    log.info("Processed %d, skipped %d as already done, rejected %d. %s", *counts, rule)


def _list(source: str, reading: ReadingOptions, root: Location) -> _Listing:
    matcher, coverage = Matcher(root, Location.of(source).address), Counter[str]()
    listed = _counted(identify_each(iter_with_options(iter_sources(source), reading)), coverage)
    tables, new, is_new = [ENTRY_SCHEMA.empty_table()], [], bytearray()
    for table, sources in matcher.batches(listed):
        tables.append(table)
        is_new += bytes(source is not None for source in sources)
        if any(sources):
            pairs = zip(table["source"].to_pylist(), sources, strict=True)
            new.append(Group.of([NewSource(key, source) for key, source in pairs if source]))
    everything, pending = pa.concat_tables(tables), np.frombuffer(is_new, bool)
    entries, first = distinct_entries(everything)
    if coverage["listed"] > 1:
        log.info("Found %d of the %d listed sources.", coverage["found"], coverage["listed"])
    if not first[pending].all():
        new = list(grouped(compress(items_of(new), first[pending])))
    new_keys = everything["source"].filter(pending & first)
    return _Listing(entries, matcher.earlier, new, new_keys, coverage)


def _counted(listed: Iterable[Listed], coverage: Counter[str]) -> Iterator[Listed]:
    untiered, example = 0, ""
    for entry, source in listed:
        coverage["listed"] += 1
        coverage["found"] += entry.reason is None
        if entry.reason is None and ignores_tier(source):
            untiered, example = untiered + 1, example or source.name
        yield entry, source
    if untiered:
        log.warning(
            "All the words count, whatever `tier` says, where no transcript has tiers: "
            "%d of the sources, such as %s.", untiered, example,
        )  # fmt: skip
