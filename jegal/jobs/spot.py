"""`jegal spot`: list the recordings, process each one and write the outputs."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from jegal.errors import NO_SOURCE, JegalError
from jegal.jobs.executor import Work, execute
from jegal.jobs.isolation import Failure
from jegal.jobs.naming import (
    NAME,
    by_name,
    check_outputs,
    check_patterns,
    file_of,
    list_typed,
    own_and_shared,
    with_given,
)
from jegal.jobs.recordings import is_light, is_tracked, likely_seconds
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.source import Source
from jegal.recordings.speech import transcript_file
from jegal.spotting.clips import cut_clips
from jegal.spotting.corrections import CorrectedWord, as_labels, read_corrections, with_corrections
from jegal.spotting.files import FORMATS, save_spotting, spot_document
from jegal.spotting.labels import Fit, fit_threshold
from jegal.spotting.results import Spotting
from jegal.storage import Location
from jegal.transcripts.labels import read_labels
from jegal.transcripts.word import Word
from jegal.workspace import check_lasting

if TYPE_CHECKING:
    from jegal.inference.model import JegalModel

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SpotOptions:
    """The options of `jegal spot`."""

    model: str  # its name, for the outputs
    videos: tuple[str, ...]
    out: tuple[str, ...]
    word: tuple[str, ...]
    words: str | None
    tier: str | None
    transcribe: bool
    audio: str | None
    language: str | None
    start: float | None
    end: float | None
    person: int | None
    threshold: float | None
    beats: bool
    labels: str | None
    label_tier: str | None
    label_value: tuple[str, ...]
    add_to: str | None
    clips: str | None
    reading: ReadingOptions


class Planned(NamedTuple):
    name: str  # distinct, and fit for a file's name
    source: Source
    labels: list[Word]
    corrections: list[CorrectedWord] | None = None  # if the labels are a file of `jegal spot`


def plan(request: SpotOptions) -> list[Planned]:
    """The recordings to work on. It checks all that it can, so that no work is wasted."""
    _check_options(request)
    listed = list_typed(request.videos, request.language)
    sources = [_with(request, found) for found in with_options(listed, request.reading)]
    named = by_name(sources)
    several = len(sources) > 1
    if several and (request.words or request.audio):
        raise JegalError("--words and --audio go with one recording; for many, use a manifest")
    corrections = _corrections(request, named)
    labels = None if corrections else request.labels  # a corrected table holds many recordings
    check_patterns(len(sources), {"--labels": labels, "--add-to": request.add_to})
    if request.threshold is not None and labels:
        raise JegalError("--labels chooses the threshold, so leave out --threshold")
    _check_outputs(request, named, [source.transcript for source in listed])
    recordings = [
        Planned(
            name,
            source,
            _labels(request, name, source, several, corrections),
            corrections.get(name),
        )
        for name, source in named.items()
    ]
    if labels and not any(recording.labels for recording in recordings):
        raise JegalError(f"{request.labels} exists for none of the recordings")
    return recordings


def run(
    open_model: Callable[[], "JegalModel"],
    request: SpotOptions,
    recordings: list[Planned],
    report: Callable[[dict[str, str]], None],
) -> dict[str, Any]:
    """Write what was asked for, and return the document that `--json` prints.

    A recording that fails is given to `report` at once. Each other recording's files are written
    as soon as the threshold is known, so that an interruption loses little.
    """
    done: dict[str, Spotting] = {}
    rejected: list[dict[str, str]] = []
    extra: dict[str, Any] = {"rejected": rejected}
    own, shared = own_and_shared(request.out, len(recordings))
    for (name, source, *_), result in _spot_each(open_model, request, recordings):
        if isinstance(result, Failure):
            if len(recordings) == 1:
                raise JegalError(result.reason)
            rejected.append({"video": source.name, "reason": result.reason})
            report(rejected[-1])
            continue
        done[name] = result
        if not request.labels:
            _write_own(request, own, name, done[name])
    done = {name: done[name] for name, *_ in recordings if name in done}  # in the order given
    if not done:
        raise JegalError(f"no recording could be used. The first: {rejected[0]['reason']}")
    unfitted = dict(done)
    try:
        if request.labels and request.threshold is None and (fit := _fit(recordings, done)):
            done = {name: fit.applied_to(found) for name, found in done.items()}
            extra["fit"] = fit.document()
    finally:  # write the results even if the labels cannot be fitted
        for name, _, _, corrections in recordings if request.labels else ():
            if name in done:
                done[name] = with_corrections(unfitted[name], corrections or [], done[name])
                _write_own(request, own, name, done[name])
        for out in shared:
            save_spotting(list(done.values()), out, rejected=rejected)
    return spot_document(list(done.values())) | extra


def _fit(recordings: list[Planned], done: dict[str, Spotting]) -> Fit | None:
    """Fit a threshold. Corrections are still applied if none can be fitted."""
    try:
        return fit_threshold([(done[r.name], r.labels) for r in recordings if r.name in done])
    except JegalError as error:
        if all(recording.corrections is None for recording in recordings):
            raise
        log.info("The corrections stand, and the threshold stays: %s.", error)
        return None


def _spot_each(
    open_model: Callable[[], "JegalModel"], request: SpotOptions, recordings: list[Planned]
) -> Iterator[tuple[Planned, Spotting | Failure]]:
    sources = [recording.source for recording in recordings]
    seconds, light = list(map(likely_seconds, sources)), all(map(is_light, sources))
    worker = partial(_spotter, open_model, request)
    tracks = any(map(is_tracked, sources))
    work = Work("Spotting", worker, recordings, seconds, gpu=True, light=light, tracks=tracks)
    return execute(work, *map(Location.of, request.videos))


def _spotter(
    open_model: Callable[[], "JegalModel"], request: SpotOptions
) -> Callable[[Planned], Spotting]:
    model = open_model()
    return lambda recording: _spot(model, request, recording.source)


def _spot(model: "JegalModel", request: SpotOptions, source: Source) -> Spotting:
    from jegal.spotting.spot import spot_source  # and so torch, which only the workers need

    if request.clips and source.features:
        raise JegalError(f"{source.name} holds features, which have no pictures to cut")
    return spot_source(
        model, request.model, source, request.threshold, request.word, request.person, request.beats
    )


def _write_own(request: SpotOptions, outs: list[str], name: str, found: Spotting) -> None:
    add_to = file_of(request.add_to, name) if request.add_to else None
    for out in outs:
        save_spotting(found, file_of(out, name), add_to)
    if request.clips and (clips := cut_clips(found, Location.of(request.clips), name)):
        log.info("Clips of %s in %s: %d.", found.source.name, request.clips, len(clips))


def _check_outputs(
    request: SpotOptions, named: dict[str, Source], transcripts: list[Location | None]
) -> None:
    """`transcripts` are the recordings' own, which count also where the request replaces them."""
    if request.clips:
        check_lasting(Location.of(request.clips) / "clip", "--clips")
    patterns = filter(None, (request.labels, request.add_to))
    read = [file_of(pattern, name) for pattern in patterns for name in named]
    listings = map(Location.of, request.videos)
    inputs = OutputGuard("spot", named.values(), [*listings, *transcripts, *read])
    check_outputs(request.out, request.add_to, named, inputs, FORMATS)


def _corrections(request: SpotOptions, named: dict[str, Source]) -> dict[str, list[CorrectedWord]]:
    if not request.labels or request.label_value:
        return {}
    files = {name: file_of(request.labels, name) for name in named}
    return read_corrections(files, named, request.label_tier)


def _labels(
    request: SpotOptions,
    name: str,
    source: Source,
    several: bool,
    corrections: dict[str, list[CorrectedWord]],
) -> list[Word]:
    file = file_of(request.labels, name) if request.labels else None
    if file is None or (several and not file.exists()):  # people label a few, and spot many
        return []
    is_beside = file in (source.transcript, *source.candidates)
    if is_beside and not (request.words or source.tier) and file == transcript_file(source):
        raise JegalError(
            f"{file.name} holds the labels, but is named like the transcript: say where the "
            "words are with --tier or --words, or use --transcribe"
        )
    if name in corrections or (corrections and NAME not in str(request.labels)):
        return as_labels(corrections.get(name, []))
    return read_labels(file, request.label_tier, request.label_value)


def _check_options(request: SpotOptions) -> None:
    if not request.videos:
        raise JegalError(NO_SOURCE)
    if request.threshold is not None and not math.isfinite(request.threshold):
        raise JegalError("--threshold must be a number")
    if request.transcribe and (request.words or request.tier):
        raise JegalError("--transcribe uses no transcript, so leave out --words and --tier")
    if request.label_tier and not request.labels:
        raise JegalError("--label-tier goes with --labels")
    if request.label_value and not request.labels:
        raise JegalError("--label-value goes with --labels")


def _with(request: SpotOptions, source: Source) -> Source:
    if request.transcribe:
        source = replace(source, transcript=None, text=None)
    others = {key: getattr(request, key) for key in ("tier", "language", "start", "end")}
    return with_given(source, request.words, request.audio, **others)
