"""What a worker does in each stage of preprocessing, to a group of sources or of their parts."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeVar

from jegal.corpus import staging
from jegal.corpus.cutting import Cutter, Part, plan_parts
from jegal.corpus.groups import Group
from jegal.corpus.probing import ProbeResult, probe_for_corpus, with_carried_transcript
from jegal.corpus.reading import read_description
from jegal.corpus.writing import TrackWriter, read_contents, stored_layout, write_tracks
from jegal.errors import JegalError, storage_fault
from jegal.media.clock import FRAME_RATE
from jegal.recordings.source import Source, main_file
from jegal.recordings.speech import Speech, find_speech, find_speech_of_all
from jegal.settings import DEFAULT_ASR, PreprocessSettings
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location, prefetched
from jegal.transcripts.word import Word

_CONTEXT_SECONDS = 10  # heard beyond a part's borders, so that no word is cut in two


class NewSource(NamedTuple):
    key: str
    source: Source


class Plan(NamedTuple):
    """A checked source, and the parts in which it is worked on."""

    key: str
    parts: list[Part]

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)


Item = TypeVar("Item", NewSource, Part, Plan)


@dataclass
class Outcome:
    """What went wrong in a group."""

    rejected: dict[str, str] = field(default_factory=dict)  # each source's reason
    suspects: list[int] = field(default_factory=list)  # items to try again, each alone


class Stages:
    """One for each worker. A network is loaded when a stage first needs it."""

    def __init__(self, root: Location, settings: PreprocessSettings) -> None:
        self._root, self._settings, self._layout = root, settings, stored_layout(root)
        self._writer = partial(TrackWriter, root, read_description(root)["format_version"])
        self._transcriber = Transcriber(settings.asr or DEFAULT_ASR, settings.aligner)
        self._cutter = Cutter(settings, self._layout)
        # A long recording's parts share one transcript.
        self._given_speech = lru_cache(4)(partial(find_speech, transcriber=self._transcriber))

    def check(self, group: Group[NewSource]) -> Outcome:
        """Note what each source needs. One that needs no network is stored at once."""
        items = group.items()
        probes: dict[str, ProbeResult] = {}

        def check(item: NewSource) -> None:
            probe = probe_for_corpus(item.source, self._settings, self._layout)
            part, *more = plan_parts(item.source, item.key, probe)
            if more or item.source.video or probe.needs_speech_model:
                probes[item.key] = probe
            else:
                self._store(part, writer)

        with _fetched(_files(item.source) for item in items), self._writer() as writer:
            outcome = _each(items, check)
        staging.write_notes(self._root, staging.PROBES, probes)
        return outcome

    def find_words(self, group: Group[Part]) -> Outcome:
        parts = _parts(group)
        found: dict[str, Speech] = {}

        sources = [_with_context(part) for part in parts]
        needed = ([each.audio or each.video, *_transcript_files(each)] for each in sources)
        with _fetched(needed):
            results = iter(find_speech_of_all(sources, self._transcriber))

        def keep(part: Part) -> None:
            if isinstance(speech := next(results), Exception):
                raise speech
            found[part.id] = speech

        outcome = _each(parts, keep)
        staging.write_notes(self._root, staging.WORDS, found)
        return outcome

    def find_tracks(self, group: Group[Part]) -> Outcome:
        parts = _parts(group)
        needed = (_files(part.source, with_transcript=not part.words) for part in parts)
        with _fetched(needed), self._writer() as writer:
            return _each(parts, partial(self._store, writer=writer))

    def join(self, group: Group[Plan]) -> Outcome:
        items = group.items()

        def files(item: Plan) -> list[Location]:
            return [staging.part_file(self._root, part.key, part.first) for part in item.parts]

        def join(item: Plan) -> None:
            contents = chain.from_iterable(map(read_contents, files(item)))
            writer.add(item.key, main_file(item.parts[0].source).address, contents)

        with _fetched(map(files, items)), self._writer() as writer:
            return _each(items, join)

    def _store(self, part: Part, writer: TrackWriter) -> None:
        if part.probe.wordless:
            speech = Speech([], part.source.language)
        elif part.words:
            words, language = json.loads(part.words)
            speech = Speech([Word(*word) for word in words], language)
        else:
            speech = self._given_speech(part.source)
        contents = list(self._cutter.cut(part, speech))  # so that a failure leaves no rows
        if part.is_whole:
            writer.add(part.key, main_file(part.source).address, contents)
        else:
            write_tracks(staging.part_file(self._root, part.key, part.first), contents)


def _each(items: Sequence[Item], work: Callable[[Item], None]) -> Outcome:
    outcome = Outcome()
    for index, item in enumerate(items):
        try:
            work(item)
        except Exception as error:
            if storage_fault(error):
                raise
            if isinstance(error, JegalError):
                outcome.rejected[item.key] = str(error)
            elif len(items) == 1:
                raise
            else:  # it may have broken this worker, as a CUDA error does, and the next items too
                outcome.suspects.append(index)
    return outcome


def _parts(group: Group[Part]) -> list[Part]:
    return [
        replace(part, source=with_carried_transcript(part.source, part.probe))
        for part in group.items()
    ]


def _fetched(needed: Iterable[Sequence[Location | None]]) -> AbstractContextManager[None]:
    """`needed` has the files of each item."""
    return prefetched(filter(None, chain.from_iterable(needed)))


def _files(source: Source, with_transcript: bool = True) -> list[Location | None]:
    joint_names = source.layout if isinstance(source.layout, Location) else None
    transcripts = _transcript_files(source) if with_transcript else []
    return [main_file(source), joint_names, source.audio, *transcripts]


def _transcript_files(source: Source) -> list[Location | None]:
    return [] if source.parsed_transcript else [source.transcript]


def _with_context(part: Part) -> Source:
    source = part.source
    if part.first > part.probe.first:
        start = max(source.start or 0, part.first / FRAME_RATE - _CONTEXT_SECONDS)
        source = replace(source, start=start)
    if part.stop is not None and part.stop != part.probe.stop:
        source = replace(source, end=part.stop / FRAME_RATE + _CONTEXT_SECONDS)
    return source
