"""Adding recordings to a search index."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from jegal.corpus import format as corpus_format
from jegal.corpus.identity import file_fingerprint, identify_all
from jegal.corpus.listing import Listed, deferring_to_manifests
from jegal.corpus.person_tracks import read_person_track, track_with_words
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.track import Track
from jegal.corpus.track_data import TrackReader
from jegal.errors import JegalError
from jegal.jobs.embed import stored_features, track_words
from jegal.jobs.executor import OnDemand, Work, execute
from jegal.jobs.isolation import Failure
from jegal.jobs.kept import key_of
from jegal.jobs.recordings import is_light, is_tracked, likely_seconds
from jegal.jobs.serialised import SerialisedModel
from jegal.models.folder import read_description
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.source import Source, main_file
from jegal.recordings.sources import list_sources
from jegal.recordings.tracks import Chunk
from jegal.registry.loading import StoredModel
from jegal.search.entries import Collector, Indexer
from jegal.search.format import Contents, is_own, weights_identity
from jegal.search.writing import IndexedSource, IndexWriter, check_target
from jegal.storage import Location
from jegal.transcripts.languages import language_code
from jegal.workspace import exclusively

log = logging.getLogger(__name__)

# Commit this often, which bounds both the memory and the work that a kill loses.
_COMMIT_SECONDS, _COMMIT_ROWS = 60, 100_000


@dataclass
class Indexed:
    """Counts of this command's recordings (for a corpus, of its tracks), and of what they gave."""

    indexed: int = 0
    skipped: int = 0
    clips: int = 0
    words: int = 0
    threshold: float | None = None  # from which a word counted as gestured
    cannot_tell: dict[str, int] = field(default_factory=dict)  # those with no words, by reason
    rejected: list[dict[str, str]] = field(default_factory=list)  # video and reason


@dataclass(frozen=True, kw_only=True)
class _Options:
    threshold: float | None
    words: bool
    keypoints: bool
    model_threshold: float

    @property
    def used_threshold(self) -> float:
        return self.model_threshold if self.threshold is None else float(self.threshold)

    def key(self, *facts: object) -> str:
        """The key includes the options, so changing them indexes a recording again."""
        options: list[object] = [self.used_threshold, self.words, self.keypoints]
        if self.threshold == self.model_threshold:  # it counts even where the model's own does not
            options.append("given")
        return key_of(*facts, *options)


class _Track(NamedTuple):
    corpus: Location
    features: str | None
    position: int  # in the corpus's index
    # The track and its words. Only a job on its way to a worker holds them, to save memory.
    content: tuple[Track, list[dict[str, Any]]] | None = None


class _Job(NamedTuple):
    recording: IndexedSource
    work: Source | _Track
    seconds: float


class _Found(NamedTuple):
    contents: Contents
    fingerprint: str | None  # a worker reads it, so that the driver makes no request for each file


def index_sources(
    stored: StoredModel,
    source: str | Path,
    index: str | Path,
    threshold: float | None,
    words: bool,
    keypoints: bool,
    asr: str | None,
    precision: str,
    reading: ReadingOptions,
) -> Indexed:
    """As `jegal.add_to_index`."""
    if threshold is not None and not math.isfinite(threshold):
        raise JegalError(f"the threshold must be a number, not {threshold}")
    root = Location.of(index)
    own = read_description(stored.folder).threshold
    options = _Options(threshold=threshold, words=words, keypoints=keypoints, model_threshold=own)
    summary = Indexed(threshold=options.used_threshold)
    weights = weights_identity(stored.folder)
    check_target(root, weights)
    origin, jobs, listed = Location.of(source), list[_Job](), list[Listed]()
    corpus = Corpus(source) if (origin / corpus_format.DESCRIPTION).exists() else None
    if corpus is not None:
        jobs = _tracks(stored.folder, corpus, options)
    else:
        sources = [s for s in list_sources(str(source)) if not is_own(root, main_file(s))]
        sources = with_options(sources, reading)
        listed = list(zip(identify_all(sources), sources, strict=True))
    with exclusively(root):
        writer = IndexWriter(root, stored.name, weights)
        current = list(deferring_to_manifests(str(origin), listed, writer.stored()))
        jobs += _sources(current, origin, options, summary)
        missing = writer.missing([job.recording for job in jobs])
        wanted = list({j.recording.key: j for j in jobs if j.recording.key in missing}.values())
        summary.skipped = len(jobs) - len(wanted) + max(0, len(listed) - len(current))
        if wanted:
            worker = partial(_worker, SerialisedModel(stored.folder), precision, asr, options)
            seconds, light = [job.seconds for job in wanted], all(map(_is_light, wanted))
            tracks = any(isinstance(job.work, Source) and is_tracked(job.work) for job in wanted)
            items = OnDemand(len(wanted), lambda index: _with_content(wanted[index], corpus))
            work = Work("Indexing", worker, items, seconds, gpu=True, light=light, tracks=tracks)
            with closing(execute(work, origin)) as done:
                _store(done, writer, summary)
    for doubt, count in summary.cannot_tell.items():
        problem = "Cannot tell the gestured words of %d recording(s) without --threshold: %s."
        log.warning(problem, count, doubt)
    return summary


def _sources(
    listed: list[Listed], origin: Location, options: _Options, summary: Indexed
) -> list[_Job]:
    jobs = []
    for entry, source in listed:
        if entry.reason:
            summary.rejected.append({"video": source.name, "reason": entry.reason})
            continue
        recording = IndexedSource(
            key=options.key(entry.source),
            place=entry.place,
            video=source.name,
            path=str(main_file(source)),
            speaker=source.speaker,
            language=source.language and language_code(source.language),
            origin=entry.origin or str(origin),
        )
        jobs.append(_Job(recording, source, likely_seconds(source)))
    return jobs


def _tracks(folder: Path, corpus: Corpus, options: _Options) -> list[_Job]:
    features = stored_features(folder, corpus)
    places = {source["source"]: source["place"] for source in corpus.sources()}
    rows = corpus.index.select(["source", "row", "video", "start", "end", "speaker", "language"])
    return [
        _Job(
            IndexedSource(
                key=options.key(row["source"], row["row"], row["start"], row["end"]),
                place=places[row["source"]],
                video=row["video"],
                path=json.loads(places[row["source"]])[0],
                speaker=row["speaker"],
                language=row["language"] and language_code(row["language"]),
            ),
            _Track(corpus.root, features, position),
            row["end"] - row["start"],
        )
        for position, row in enumerate(rows.to_pylist())
    ]


def _with_content(job: _Job, corpus: Corpus | None) -> _Job:
    if corpus is None or isinstance(job.work, Source):
        return job
    return job._replace(work=job.work._replace(content=track_with_words(corpus, job.work.position)))


def _is_light(job: _Job) -> bool:
    return is_light(job.work) if isinstance(job.work, Source) else job.work.features != CROPS


def _store(
    results: Iterable[tuple[_Job, _Found | Failure]], writer: IndexWriter, summary: Indexed
) -> None:
    committed = time.monotonic()
    try:
        for job, result in results:
            if isinstance(result, Failure):
                summary.rejected.append({"video": job.recording.video, "reason": result.reason})
                continue
            found = result.contents
            writer.add(replace(job.recording, fingerprint=result.fingerprint), found)
            summary.indexed += 1
            summary.clips += len(found.entries["clips"].table)
            summary.words += len(found.entries["words"].table)
            if found.doubt:
                summary.cannot_tell[found.doubt] = summary.cannot_tell.get(found.doubt, 0) + 1
            if writer.waiting_rows > _COMMIT_ROWS or time.monotonic() > committed + _COMMIT_SECONDS:
                writer.commit()
                committed = time.monotonic()
    finally:  # commit the results that have arrived, even after an error
        writer.commit()


def _worker(
    serialised: SerialisedModel, precision: str, asr: str | None, options: _Options
) -> Callable[[_Job], _Found]:
    model = serialised.open(precision, asr)
    indexer = Indexer(model, options.threshold, options.words, options.keypoints)
    reader_of = cache(TrackReader)

    def index(job: _Job) -> _Found:
        if isinstance(job.work, Source):
            contents = indexer.source(job.work)
        else:
            contents = _index_track(indexer, reader_of(job.work.corpus), job.work)
        return _Found(contents, file_fingerprint(job.recording.path))

    return index


def _index_track(indexer: Indexer, reader: TrackReader, track: _Track) -> Contents:
    assert track.content
    stored, spoken = track.content
    person, audio = read_person_track(reader, stored, track.features)
    words, found = track_words(spoken) if indexer.words else [], Collector(indexer)
    named = Source(name=stored.video, labels=stored.labels)
    found.add(Chunk(person.frames, [person]), words, audio, named)
    return found.contents(stored.video)
