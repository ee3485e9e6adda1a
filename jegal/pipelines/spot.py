"""`jegal spot`: from the names that a user types to the files that they want."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from jegal.errors import JegalError, storage_fault
from jegal.ingest.arrays import read_people
from jegal.ingest.companions import suffix
from jegal.ingest.source import Source, main_file
from jegal.ingest.sources import list_sources
from jegal.platform.workspace import check_lasting
from jegal.reports.elan import read_own
from jegal.reports.overwriting import is_among
from jegal.reports.spot_clips import cut_clips
from jegal.reports.spot_files import check_output, save_spotting
from jegal.reports.spot_tables import spot_document
from jegal.storage import Location
from jegal.tasks.labels import fit_threshold, read_labels
from jegal.tasks.model import Model
from jegal.tasks.spotted import Spotting
from jegal.tasks.spotting import spot_source
from jegal.tasks.strokes import DEFAULT_THRESHOLD
from jegal.words.word import Word

log = logging.getLogger(__name__)

NAME = "{name}"  # in a path, stands for each recording's name


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `jegal spot`."""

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
    add_to: str | None
    clips: str | None


class Recording(NamedTuple):
    name: str  # distinct, and fit for a file's name
    source: Source
    labels: list[Word]


def plan(request: Request) -> list[Recording]:
    """The recordings to work on. It checks all that it can, so that no work is wasted."""
    _check_options(request)
    listed = [found for video in request.videos for found in _listed(video)]
    sources = [_with(request, found) for found in listed]
    if len(sources) > 1:
        if request.words or request.audio:
            raise JegalError("--words and --audio go with one recording; for many, use a manifest")
        for option, path in (("--labels", request.labels), ("--add-to", request.add_to)):
            if path and NAME not in path:
                raise JegalError(f"with several recordings, put {NAME} in the name of {option}")
    if request.clips:
        check_lasting(Location.of(request.clips), "--clips")
        for features in filter(None, (source.features for source in sources)):
            if read_people(features).ndim != 4:
                raise JegalError(f"{features.name} holds features, which have no pictures to cut")
    inputs = [*map(Location.of, request.videos), *(source.transcript for source in listed)]
    recordings: list[Recording] = []
    for name, source in zip(_names(sources), sources, strict=True):
        labels = _file(request.labels, name) if request.labels else None
        if labels and len(sources) > 1 and not labels.exists():
            labels = None  # people label a few recordings, and spot many
        if labels and labels == source.transcript and not (request.words or source.tier):
            raise JegalError(
                f"{labels.name} holds the labels, but is named like the transcript: say where the "
                "words are with --tier or --words, or use --transcribe"
            )
        for out in request.out:
            if NAME in out or not recordings:
                check_lasting(target := _file(out, name), "--out")
                check_output(target, 1 if NAME in out else len(sources), sources)
                if is_among(target, [labels, *inputs]):
                    raise JegalError(f"--out would overwrite {target.name}, which is an input")
                if request.add_to and suffix(target) == ".eaf":
                    read_own(_file(request.add_to, name), target)
        marked = read_labels(labels, request.label_tier) if labels else []
        recordings.append(Recording(name, source, marked))
    if request.labels and not any(recording.labels for recording in recordings):
        raise JegalError(f"{request.labels} exists for none of the recordings")
    return recordings


def run(model: Model, request: Request, recordings: list[Recording]) -> dict[str, Any]:
    """Write what was asked for, and return the document that `--json` prints."""
    done: list[tuple[Recording, Spotting]] = []
    rejected: list[dict[str, str]] = []
    threshold = DEFAULT_THRESHOLD if request.threshold is None else request.threshold
    extra: dict[str, Any] = {"rejected": rejected}
    try:
        for recording in recordings:
            try:
                found = spot_source(
                    model, recording.source, request.word, request.person, request.beats
                )
                done.append((recording, found))
            except (JegalError, OSError) as error:
                if len(recordings) == 1 or storage_fault(error):
                    raise
                rejected.append({"video": recording.source.name, "reason": str(error)})
    except BaseException:
        # A file for each recording is whole. One for all would pass for complete, and is not.
        own_files = replace(
            request, out=tuple(out for out in request.out if NAME in out), clips=None
        )
        if not request.labels:
            _write(own_files, {recording.name: found.at(threshold) for recording, found in done})
        raise
    if not done:
        raise JegalError(f"no recording could be used. The first: {rejected[0]['reason']}")
    try:
        if request.labels:
            fit = fit_threshold([(found, recording.labels) for recording, found in done])
            threshold = fit.threshold
            shares = {"fitted": fit.fitted._asdict(), "held_out": fit.held_out._asdict()}
            extra["fit"] = {"labels": fit.labels, **shares}
    finally:  # labels that do not fit must not cost the user the work
        named = {recording.name: found.at(threshold) for recording, found in done}
        _write(request, named)
    return spot_document(list(named.values())) | extra


def _write(request: Request, named: dict[str, Spotting]) -> None:
    for out in request.out:
        for name in named if NAME in out else list(named)[:1]:
            own = _file(request.add_to, name) if request.add_to else None
            save_spotting(named[name] if NAME in out else [*named.values()], _file(out, name), own)
    if request.clips:
        folder = Location.of(request.clips)
        count = sum(len(cut_clips(found, folder, name)) for name, found in named.items())
        log.info("Cut %d clips into %s.", count, folder)


def _check_options(request: Request) -> None:
    if not request.videos:
        raise JegalError("name a video, a folder or a manifest after the model")
    if request.threshold is not None and request.labels:
        raise JegalError("--labels chooses the threshold, so leave out --threshold")
    if request.threshold is not None and not math.isfinite(request.threshold):
        raise JegalError("--threshold must be a number")
    if request.transcribe and (request.words or request.tier):
        raise JegalError("--transcribe uses no transcript, so leave out --words and --tier")
    if request.label_tier and not request.labels:
        raise JegalError("--label-tier goes with --labels")
    if request.add_to and not any(out.lower().endswith(".eaf") for out in request.out):
        raise JegalError("--add-to needs an --out that ends in .eaf, for the copy")


def _listed(video: str) -> list[Source]:
    """A file is known by the path that was typed, as two folders may hold one name."""
    return [
        replace(source, name=video) if main_file(source) == Location.of(video) else source
        for source in list_sources(video)
    ]


def _with(request: Request, source: Source) -> Source:
    if request.transcribe:
        source = replace(source, transcript=None, text=None)
    given: dict[str, Any] = {
        "transcript": Location.of(request.words) if request.words else None,
        "audio": Location.of(request.audio) if request.audio else None,
        **{key: getattr(request, key) for key in ("tier", "language", "start", "end")},
    }
    return replace(source, **{key: value for key, value in given.items() if value is not None})


def _names(sources: list[Source]) -> Iterator[str]:
    used: Counter[str] = Counter()
    for source in sources:
        name = stem = PurePosixPath(source.name).stem
        while used[name.casefold()]:  # some file systems ignore case
            used[stem.casefold()] += 1
            name = f"{stem}-{used[stem.casefold()]}"
        used[name.casefold()] += 1
        yield name


def _file(pattern: str, name: str) -> Location:
    return Location.of(pattern.replace(NAME, name))
