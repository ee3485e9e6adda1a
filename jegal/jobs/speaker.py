"""`jegal speaker`: list the recordings, find each one's turns and write the outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from jegal.diarisation import writing
from jegal.diarisation.files import check_target, write_turns
from jegal.diarisation.results import DEFAULT_CONFIDENCE, Evidence, Speaking, check_confidence
from jegal.errors import NO_SOURCE, JegalError
from jegal.jobs.each_recording import is_one_file, list_given, run_each
from jegal.jobs.executor import Work
from jegal.jobs.naming import (
    NAME,
    by_name,
    check_outputs,
    file_of,
    own_and_shared,
)
from jegal.jobs.recordings import is_tracked, likely_seconds
from jegal.jobs.serialised import SerialisedModel
from jegal.recordings.options import ReadingOptions
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source
from jegal.storage import Location

_FORMATS = OutputFormats(one_recording=(".eaf", ".mp4"), many_recordings=(".rttm", ".json"))


@dataclass(frozen=True, kw_only=True)
class SpeakerOptions:
    """The options of `jegal speaker`."""

    sources: tuple[str, ...]
    out: tuple[str, ...] = ()
    audio: str | None = None
    evidence: Evidence = "all"
    confidence: float = DEFAULT_CONFIDENCE
    show_faces: bool = False
    precision: str = "auto"
    reading: ReadingOptions = field(default_factory=ReadingOptions)


class Planned(NamedTuple):
    name: str  # distinct, and fit for a file's name
    source: Source
    targets: list[Location]  # the outputs that hold this recording alone


class Plan(NamedTuple):
    recordings: list[Planned]
    shared: list[Location]  # the outputs that hold them all
    one_file: bool  # and not a folder or a manifest that happens to list one


@dataclass
class Diarised:
    """In the order given."""

    one_file: bool
    recordings: list[tuple[Planned, Speaking]]
    rejected: list[dict[str, str]]  # video and reason

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        each = [writing.turns_document(found, p.source.name) for p, found in self.recordings]
        return each[0] if self.one_file else {"recordings": each, "rejected": self.rejected}


def plan(options: SpeakerOptions) -> Plan:
    """It checks all that it can, so that no work is wasted."""
    if not options.sources:
        raise JegalError(NO_SOURCE)
    check_confidence(options.confidence)
    listed = list_given(options.sources, options.reading, options.audio)
    typed = list(map(Location.of, options.sources))
    if one_file := is_one_file(listed, options.sources):
        listed = [replace(listed[0], name=typed[0].name)]
    named = by_name(listed)
    own, shared = own_and_shared(options.out, len(named))
    if not one_file:  # a folder's .json is laid out alike, however many recordings it holds
        shared += [out for out in own if out.lower().endswith(".json") and NAME not in out]
    for out in options.out:
        check_target(Location.of(out), listed[0] if one_file else None)
    check_outputs(options.out, None, named, OutputGuard("speaker", named.values(), typed), _FORMATS)
    recordings = [
        Planned(name, source, [file_of(out, name) for out in own if out not in shared])
        for name, source in named.items()
    ]
    return Plan(recordings, list(map(Location.of, shared)), one_file)


def run(model: SerialisedModel, options: SpeakerOptions, planned: Plan) -> Diarised:
    """Each worker writes its own recording's files, so that an interruption loses little."""
    items = planned.recordings
    sources = [item.source for item in items]
    seconds, light = list(map(likely_seconds, sources)), not any(s.video for s in sources)
    worker, tracks = partial(_worker, model, options), any(map(is_tracked, sources))
    work = Work("Finding speakers", worker, items, seconds, gpu=True, light=light, tracks=tracks)
    done = Diarised(planned.one_file, *run_each(work, sources, options.sources, items[0].targets))
    for target in planned.shared:
        if suffix(target) == ".json":
            writing.write_json(target, done.document())
        else:
            writing.write_rttm(target, {item.name: found for item, found in done.recordings})
    return done


def _worker(model: SerialisedModel, options: SpeakerOptions) -> Callable[[Planned], Speaking]:
    from jegal.diarisation.turns import find_turns  # and so torch, which only the workers need
    from jegal.inference.synchrony import open_synchrony

    with model.unpacked() as folder:
        synchrony = open_synchrony(folder, options.precision)

    def diarise(item: Planned) -> Speaking:
        for target in item.targets:
            check_target(target, item.source)
        recording = synchrony.visual.open(item.source)
        speaking = find_turns(synchrony, recording, options.confidence, options.evidence)
        write_turns(item.targets, speaking, item.source, options.show_faces)
        # The places grow with the frames, and only a video needs them.
        return replace(speaking, places=[])

    return diarise
