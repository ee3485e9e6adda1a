"""`jegal annotate`: list the recordings, process each one and write the outputs."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from jegal.annotation.annotate import find_all, measure_intervals
from jegal.annotation.corrections import read_corrections, with_corrections
from jegal.annotation.files import FORMATS, annotation_document, save_annotation
from jegal.annotation.labels import Labels, place_labels, read_own_labels
from jegal.annotation.learning import Convention, learn
from jegal.annotation.measures import GivenGesture
from jegal.annotation.observation import Observation, observe
from jegal.annotation.results import Annotation
from jegal.errors import JegalError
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
from jegal.jobs.recordings import is_light, likely_seconds
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.settings import DEFAULT_ASR
from jegal.settings.resolve import means_none
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location
from jegal.transcripts.labels import read_labels
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AnnotateOptions:
    """The options of `jegal annotate`."""

    sources: tuple[str, ...]
    out: tuple[str, ...] = ()
    add_to: str | None = None
    labels: str | None = None
    intervals: str | None = None
    label_tier: str | None = None
    label_value: tuple[str, ...] = ()
    words: str | None = None
    tier: str | None = None
    audio: str | None = None
    language: str | None = None
    start: float | None = None
    end: float | None = None
    asr: str | None = None
    no_words: bool = False
    reading: ReadingOptions = field(default_factory=ReadingOptions)


@dataclass
class Annotated:
    annotations: list[Annotation] = field(default_factory=list)  # in the order given
    rejected: list[dict[str, str]] = field(default_factory=list)  # video and reason
    convention: Convention | None = None  # what was learned from --labels

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        learning = {"learning": self.convention.document()} if self.convention else {}
        return annotation_document(self.annotations, self.rejected) | learning


def annotate_all(options: AnnotateOptions) -> Annotated:
    """A recording's own files are written as it finishes, so that an interruption loses little."""
    named = _plan(options)
    own, shared = own_and_shared(options.out, len(named))
    result, done = Annotated(), dict[str, Annotation]()
    for name, annotation in (_learn_each if options.labels else _find_each)(options, named, result):
        done[name] = annotation
        add_to = file_of(options.add_to, name) if options.add_to else None
        for out in own:
            save_annotation(done[name], file_of(out, name), add_to)
    if not done:
        raise JegalError(f"no recording could be used. The first: {result.rejected[0]['reason']}")
    result.annotations = [done[name] for name in named if name in done]
    for out in shared:
        save_annotation(result.annotations, out, rejected=result.rejected)
    return result


def observer(asr: str | None, no_words: bool) -> Callable[..., Observation]:
    """Speech without a transcript is transcribed only if `asr` names a model for that."""
    transcribe = _names_a_model(asr)
    transcriber = None if no_words else Transcriber(str(asr) if transcribe else DEFAULT_ASR)
    view = View(hands=False, stride=2)  # gestures are found in the pose alone

    def observed(source: Source, array: np.ndarray | None = None) -> Observation:
        recording = Recording(source, view, array=array, needs_sound=False)
        return replace(observe(recording, transcriber, transcribe), array=array)

    return observed


def _names_a_model(asr: str | None) -> bool:
    return bool(asr) and not means_none(str(asr))


def _plan(options: AnnotateOptions) -> dict[str, Source]:
    if not options.sources:
        raise JegalError("name a video, keypoints, a folder or a manifest")
    if (options.label_tier or options.label_value) and not (options.labels or options.intervals):
        raise JegalError("--label-tier and --label-value go with --labels or --intervals")
    if options.labels and options.intervals:
        raise JegalError("give either --labels, to learn from, or --intervals, to measure")
    listed = with_options(list_typed(options.sources, options.language), options.reading)
    if len(listed) > 1 and (options.words or options.audio):
        raise JegalError("--words and --audio go with one recording; for many, use a manifest")
    stretch = {key: getattr(options, key) for key in ("tier", "language", "start", "end")}
    named = by_name([with_given(s, options.words, options.audio, **stretch) for s in listed])
    patterns = {"--intervals": options.intervals, "--add-to": options.add_to}
    check_patterns(len(named), patterns)
    given = filter(None, [*patterns.values(), options.labels])
    read = [file_of(pattern, name) for pattern in given for name in named]
    transcripts = (source.transcript for source in listed)
    others = [*map(Location.of, options.sources), *transcripts, *read]
    inputs = OutputGuard("annotate", named.values(), others)
    check_outputs(options.out, options.add_to, named, inputs, FORMATS)
    return named


def _find_each(
    options: AnnotateOptions, named: dict[str, Source], result: Annotated
) -> Iterator[tuple[str, Annotation]]:
    intervals = _read_each(options.intervals, named, options)
    for name, seen in _observe_each(options, named, result.rejected):
        yield name, measure_intervals(seen, intervals[name]) if intervals else find_all(seen)


def _learn_each(
    options: AnnotateOptions, named: dict[str, Source], result: Annotated
) -> Iterator[tuple[str, Annotation]]:
    """Observe the labelled recordings first, learn from them, and then annotate every one."""
    labels, corrections = _read_labels(str(options.labels), named, options)
    ordered = {name: named[name] for name in labels} | named
    observed, early = _observe_each(options, ordered, result.rejected), dict[str, Observation]()
    for name, seen in observed:
        early[name] = seen
        failed = {row["video"] for row in result.rejected}
        if all(each in early or named[each].name in failed for each in labels):
            break
    labelled = {name: place_labels(early[name], labels[name]) for name in labels if name in early}
    result.convention = convention = learn(list(labelled.values()))
    for name, seen in chain(early.items(), observed):
        if name in corrections:
            yield name, with_corrections(seen, convention.annotate(seen), corrections[name])
        else:
            yield name, convention.annotate(seen, labelled.get(name))


def _read_labels(
    pattern: str, named: dict[str, Source], options: AnnotateOptions
) -> tuple[dict[str, Labels], dict[str, list[GivenGesture]]]:
    """The labels of the recordings that have any, and those that are jegal's files, corrected."""
    files = {name: file_of(pattern, name) for name in named}
    present = {name: file for name, file in files.items() if file.exists()}
    if not present:
        raise JegalError(
            f"--labels names no file that exists, such as {next(iter(files.values()))}"
        )
    corrections = read_corrections(present, named, options.label_tier)
    if corrections and NAME not in pattern:  # one table may hold several recordings
        present = {name: file for name, file in present.items() if name in corrections}
    else:
        check_patterns(len(named), {"--labels": pattern})
    read = partial(read_own_labels, tier=options.label_tier, values=options.label_value)
    labels = {
        name: Labels(corrections[name]) if name in corrections else read(file)
        for name, file in present.items()
    }
    return labels, corrections


def _read_each(
    pattern: str | None, named: dict[str, Source], options: AnnotateOptions
) -> dict[str, list[Word]]:
    if pattern is None:
        return {}
    read = partial(read_labels, tier=options.label_tier, values=options.label_value)
    return {name: read(file_of(pattern, name)) for name in named}


def _observe_each(
    options: AnnotateOptions, named: dict[str, Source], rejected: list[dict[str, str]]
) -> Iterator[tuple[str, Observation]]:
    """A recording that fails is added to `rejected`. If it is the only one, that is an error."""
    sources = list(named.values())
    seconds, light = list(map(likely_seconds, sources)), all(map(is_light, sources))
    worker = partial(_worker, options.asr, options.no_words)
    gpu = _names_a_model(options.asr)
    work = Work(
        "Annotating", worker, list(named.items()), seconds, gpu=gpu, light=light, tracks=True
    )
    for (name, source), result in execute(work, *map(Location.of, options.sources)):
        if not isinstance(result, Failure):
            yield name, result
        elif len(named) == 1:
            raise JegalError(result.reason)
        else:
            rejected.append({"video": source.name, "reason": result.reason})


def _worker(asr: str | None, no_words: bool) -> Callable[[tuple[str, Source]], Observation]:
    observed = observer(asr, no_words)
    return lambda item: observed(item[1])
