"""Taking new sources through the stages of preprocessing, in groups.

The stages run one after another, each on all the cores or the whole cluster, so that no core waits
for a slower stage and no worker holds two stages' models. What a stage finds is stored, and the
next one is planned from that alone, so a rerun takes up the work wherever it stopped.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

from jegal.cluster import machine
from jegal.cluster.session import is_configured
from jegal.corpus import staging
from jegal.corpus.cutting import Part, plan_parts
from jegal.corpus.groups import MAX_ITEMS, Group, grouped, items_of
from jegal.corpus.probing import ProbeResult
from jegal.corpus.stages import LongSource, NewSource, Outcome, Stages
from jegal.jobs.executor import Executor, Work
from jegal.jobs.isolation import Failure
from jegal.recordings.source import main_file
from jegal.settings import PreprocessSettings
from jegal.speech.transcriber import fetch_speech_models
from jegal.storage import Location

_GROUP_SECONDS = 600  # of media: the most that a killed worker loses
_BYTES_OF_A_SOURCE = 2**22  # a larger file counts as several sources, as it may be downloaded
_GROUPS_PER_CORE, _GROUPS_ON_A_CLUSTER = 8, 1024  # at least, so that the workers end together


def run_stages(
    new: list[Group[NewSource]], origin: Location, root: Location, settings: PreprocessSettings
) -> dict[str, str]:
    """Returns the reason for each source that failed."""
    with Executor(reads=[origin], writes=[root]) as executor:
        run = _Run(executor, new, root, settings)
        run.check()
        if run.has_plans:
            run.find_words()
            run.find_tracks()
            run.join()
    return run.failures


class _Run:
    def __init__(
        self,
        executor: Executor,
        new: list[Group[NewSource]],
        root: Location,
        settings: PreprocessSettings,
    ) -> None:
        self._executor, self._new, self._root, self._settings = executor, new, root, settings
        self._probes = staging.read_notes(root, staging.PROBES)
        self.failures: dict[str, str] = {}

    @property
    def has_plans(self) -> bool:
        return bool(len(self._probes))

    def check(self) -> None:
        unchecked = (item for item in items_of(self._new) if item.key not in self._probes)
        last_file = None

        def weigh(item: NewSource) -> float:
            nonlocal last_file  # stretches of one file are neighbours, and share its download
            is_same, last_file = main_file(item.source) == last_file, main_file(item.source)
            size = last_file.listed[0] if last_file.listed and not is_same else 0
            return max(1, size / _BYTES_OF_A_SOURCE)

        limit = min(MAX_ITEMS, sum(group.count for group in self._new) / _fewest_groups())
        self._map("check", "Checking", list(grouped(unchecked, weigh, limit)))
        self._probes = staging.read_notes(self._root, staging.PROBES)

    def find_words(self) -> None:
        heard = staging.read_notes(self._root, staging.WORDS)
        transcribes = False

        def unheard() -> Iterator[Part]:
            nonlocal transcribes
            for parts in self._unfinished():
                for part in dict.fromkeys(part.for_speech for part in parts):
                    if part.probe.needs_speech_model and part.id not in heard:
                        transcribes |= part.probe.transcribed
                        yield part

        groups = _by_length(unheard(), _seconds)
        if transcribes and self._settings.asr:
            # A wrong name for the recogniser is one error here, and not one for every source.
            fetch_speech_models(self._settings.asr, languages=())
        self._map("find_words", "Words", groups, _seconds, gpu=True)

    def find_tracks(self) -> None:
        heard = staging.read_notes(self._root, staging.WORDS)
        filmed = False

        def with_words() -> Iterator[Part]:
            nonlocal filmed
            for parts in self._unfinished():
                notes = heard.rows([part.for_speech.id for part in parts])
                for part, note in zip(parts, notes, strict=True):
                    filmed |= part.source.video is not None
                    yield replace(part, words=note[1]) if note else part

        groups = _by_length(with_words(), _seconds)
        self._map("find_tracks", "People", groups, _seconds, light=not filmed)

    def join(self) -> None:
        def seconds(item: LongSource) -> float:
            return sum(map(_seconds, item.parts))

        long = (LongSource(parts[0].key, parts) for parts in self._plans() if len(parts) > 1)
        self._map("join", "Joining", _by_length(long, seconds), seconds, light=True)

    def _plans(self) -> Iterator[list[Part]]:
        """The parts of each source that has been checked, and has not failed."""
        for items in map(Group.items, self._new):
            notes = self._probes.rows([item.key for item in items])
            for (key, source), note in zip(items, notes, strict=True):
                if note and key not in self.failures:
                    yield plan_parts(source, key, ProbeResult(*json.loads(note[1])))

    def _unfinished(self) -> Iterator[list[Part]]:
        staged = set(staging.staged_files(self._root))
        for parts in self._plans():
            yield [
                part
                for part in parts
                if part.is_whole
                or staging.part_file(self._root, part.key, part.first) not in staged
            ]

    def _map(
        self,
        stage: str,
        title: str,
        groups: list[Group[Any]],
        seconds: Callable[[Any], float] | None = None,
        **how: bool,
    ) -> None:
        """After a crash or a hang, a group's items run again one by one, to find the cause."""
        worker = partial(_stage, stage, self._root, self._settings)
        lengths = [group.weight for group in groups] if seconds else None
        work = Work(title, worker, groups, lengths, counts=[g.count for g in groups], **how)
        suspects = []
        for group, result in self._executor.map(work):
            if isinstance(result, Outcome):
                self.failures |= result.rejected
                items = group.items() if result.suspects else []
                suspects += [items[index] for index in result.suspects]
            elif group.count > 1:
                suspects += group.items()
            else:
                self.failures[group.items()[0].key] = cast(Failure, result).reason
        if suspects:
            alone = [Group.of([item], seconds(item) if seconds else 1) for item in suspects]
            self._map(stage, f"{title}, one by one", alone, seconds, **how)


def _stage(name: str, root: Location, settings: PreprocessSettings) -> Callable[[Any], Outcome]:
    return getattr(Stages(root, settings), name)


def _seconds(part: Part) -> float:
    return part.seconds


def _by_length(items: Iterable[Any], seconds: Callable[[Any], float]) -> list[Group[Any]]:
    """Groups as long as `_GROUP_SECONDS`, or shorter ones if there would be too few."""
    groups = list(grouped(items, seconds, _GROUP_SECONDS))
    limit = sum(group.weight for group in groups) / _fewest_groups()
    return groups if limit >= _GROUP_SECONDS else list(grouped(items_of(groups), seconds, limit))


def _fewest_groups() -> int:
    return _GROUPS_ON_A_CLUSTER if is_configured() else _GROUPS_PER_CORE * machine.usable_cores()
