"""Taking new sources through the stages of preprocessing, in groups.

The stages run one after another, each on all the cores or the whole cluster, so that no core waits
for a slower stage and no worker holds two stages' models. What a stage finds is stored, and the
next one is planned from that alone, so a rerun takes up the work wherever it stopped.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import attrgetter
from typing import Any, cast

from jegal.cluster import machine
from jegal.cluster.session import is_configured
from jegal.corpus import staging
from jegal.corpus.cutting import Part, plan_parts
from jegal.corpus.groups import MAX_ITEMS, Group, grouped, items_of
from jegal.corpus.lookup import Lookup
from jegal.corpus.probing import ProbeResult
from jegal.corpus.stages import NewSource, Outcome, Plan, Stages
from jegal.jobs.executor import Executor, Work
from jegal.jobs.isolation import Failure
from jegal.recordings.source import main_file
from jegal.settings import PreprocessSettings
from jegal.speech.transcriber import fetch_speech_models
from jegal.storage import Location

_GROUP_SECONDS = 600  # of media: the most that a killed worker loses
_BYTES_OF_A_SOURCE = 2**22  # a larger file counts as several sources, as it may be downloaded
_GROUPS_PER_CORE, _GROUPS_ON_A_CLUSTER = 8, 1024  # at least, so that the workers end together

_Plans = list[Group[Plan]]


def run_stages(
    new: list[Group[NewSource]], origin: Location, root: Location, settings: PreprocessSettings
) -> dict[str, str]:
    """Returns the reason for each source that failed."""
    with Executor(reads=[origin], writes=[root]) as executor:
        run = _Run(executor, root, settings)
        if plans := run.check(new):
            run.find_tracks(plans, run.find_words(plans))
            run.join(plans)
    return run.failures


class _Run:
    def __init__(self, executor: Executor, root: Location, settings: PreprocessSettings) -> None:
        self._executor, self._root, self._settings = executor, root, settings
        self.failures: dict[str, str] = {}

    def check(self, new: list[Group[NewSource]]) -> _Plans:
        """Returns the plans of the sources that checking neither stored nor rejected."""
        probes = staging.read_notes(self._root, staging.PROBES)
        last_file = None

        def unchecked() -> Iterator[NewSource]:
            for items in map(Group.items, new):
                yield from compress(items, ~probes.has([item.key for item in items]))

        def weigh(item: NewSource) -> float:
            nonlocal last_file  # stretches of one file are neighbours, and share its download
            is_same, last_file = main_file(item.source) == last_file, main_file(item.source)
            size = last_file.listed[0] if last_file.listed and not is_same else 0
            return max(1, size / _BYTES_OF_A_SOURCE)

        limit = min(MAX_ITEMS, sum(group.count for group in new) / _fewest_groups())
        if groups := list(grouped(unchecked(), weigh, limit)):
            self._map("check", "Checking", groups)
            probes = staging.read_notes(self._root, staging.PROBES)
        return list(grouped(_planned(new, probes))) if probes else []

    def find_words(self, plans: _Plans) -> Lookup:
        """Returns the speech model's words of each part, by the part's id."""
        heard = staging.read_notes(self._root, staging.WORDS)

        def unheard() -> Iterator[Part]:
            for parts in self._unfinished(plans):
                spoken = dict.fromkeys(p.for_speech for p in parts if p.probe.needs_speech_model)
                yield from compress(spoken, ~heard.has([part.id for part in spoken]))

        if not (groups := _by_length(unheard())):
            return heard
        if self._settings.asr and any(part.probe.transcribed for part in items_of(groups)):
            # A wrong name for the recogniser is one error here, and not one for every source.
            fetch_speech_models(self._settings.asr, languages=())
        self._map("find_words", "Words", groups, by_length=True, gpu=True)
        return staging.read_notes(self._root, staging.WORDS)

    def find_tracks(self, plans: _Plans, heard: Lookup) -> None:
        def with_words() -> Iterator[Part]:
            for parts in self._unfinished(plans):
                notes = heard.rows([part.for_speech.id for part in parts])
                for part, note in zip(parts, notes, strict=True):
                    yield replace(part, words=note[1]) if note else part

        groups = _by_length(with_words())
        filmed = any(part.source.video for part in items_of(groups))
        self._map("find_tracks", "People", groups, by_length=True, light=not filmed)

    def join(self, plans: _Plans) -> None:
        long = (plan for plan in items_of(plans) if len(plan.parts) > 1)
        groups = _by_length(plan for plan in long if plan.key not in self.failures)
        self._map("join", "Joining", groups, by_length=True, light=True)

    def _unfinished(self, plans: _Plans) -> Iterator[list[Part]]:
        """In batches, the parts whose tracks are not staged, of sources that have not failed."""
        staged = set(staging.staged_files(self._root))
        for group in plans:
            yield [
                part
                for plan in group.items()
                if plan.key not in self.failures
                for part in plan.parts
                if part.is_whole
                or staging.part_file(self._root, part.key, part.first) not in staged
            ]

    def _map(
        self, stage: str, title: str, groups: list[Group[Any]], by_length: bool = False, **how: bool
    ) -> None:
        """After a crash or a hang, a group's items run again one by one, to find the cause."""
        worker = partial(_stage, stage, self._root, self._settings)
        lengths = [group.weight for group in groups] if by_length else None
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
            alone = [Group.of([item], item.seconds if by_length else 1) for item in suspects]
            self._map(stage, f"{title}, one by one", alone, by_length, **how)


def _stage(name: str, root: Location, settings: PreprocessSettings) -> Callable[[Any], Outcome]:
    return getattr(Stages(root, settings), name)


def _planned(new: list[Group[NewSource]], probes: Lookup) -> Iterator[Plan]:
    for items in map(Group.items, new):
        notes = probes.rows([item.key for item in items])
        for (key, source), note in zip(items, notes, strict=True):
            if note:
                yield Plan(key, plan_parts(source, key, ProbeResult(*json.loads(note[1]))))


def _by_length(items: Iterable[Part | Plan]) -> list[Group[Any]]:
    """Groups as long as `_GROUP_SECONDS`, or shorter ones if there would be too few."""
    seconds = attrgetter("seconds")
    groups = list(grouped(items, seconds, _GROUP_SECONDS))
    limit = sum(group.weight for group in groups) / _fewest_groups()
    return groups if limit >= _GROUP_SECONDS else list(grouped(items_of(groups), seconds, limit))


def _fewest_groups() -> int:
    return _GROUPS_ON_A_CLUSTER if is_configured() else _GROUPS_PER_CORE * machine.usable_cores()
