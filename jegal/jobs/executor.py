"""Decides where batch work runs: in this process, on this machine's cores, or on Ray Data.

A job is a list of items and a picklable `make_worker`, which loads the models once in each worker
and returns the function that handles one item. On the cores and on Ray alike, that function runs
in a child process, so a crash, a hang or running out of memory costs one item.
"""

import logging
import math
import os
import pickle
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar, cast, get_args

from jegal.background import repeating
from jegal.cluster import machine
from jegal.cluster.nodes import check_shared
from jegal.cluster.session import is_configured, ray_session
from jegal.errors import JegalError, StorageError
from jegal.jobs.isolation import Child, Failure, LogMessage, attempt, pack, wait_for_any
from jegal.jobs.pools import Node, Pool, size_pool
from jegal.jobs.ray_data import run_on_ray_data
from jegal.progress import progress_bar
from jegal.storage import Location

Item = TypeVar("Item")
Place = Literal["process", "cores", "ray"]
_Results = Generator[tuple[int, Any], None, None]  # an item's index, and its result or `Failure`

# The amount of work that justifies starting one more child process.
_QUICK_ITEMS_PER_WORKER, _LIGHT_SECONDS_PER_WORKER = 20, 3600
_BYTES_PER_WORKER, _BYTES_PER_SPEECH_WORKER = 1500 * 2**20, 2800 * 2**20
_SECONDS_OF_A_LARGE_JOB = 10 * 3600
_TICK_SECONDS = 1
# An item's time limit is far above what any working machine needs, model loading included.
_TIMEOUT_SECONDS, _TIMEOUT_PER_MEDIA_SECOND = 900, 20


@dataclass(frozen=True)
class Work(Generic[Item]):
    title: str  # of the progress bar
    make_worker: Callable[[], Callable[[Item], Any]]
    items: Sequence[Item]
    seconds: Sequence[float] | None = None  # of each item's media; None if every item is quick
    gpu: bool = False  # it runs torch's networks, which use a GPU or several threads
    light: bool = False  # it decodes no video and runs no speech model
    timeout_seconds: float | None = None  # for each item; by default it grows with `seconds`
    counts: Sequence[int] | None = None  # of the quick things in each item, if it is a group
    tracks: bool = False  # it tracks people in video, so a core without a GPU is still of use

    @property
    def memory_bytes(self) -> int:
        """Of one worker."""
        return _BYTES_PER_SPEECH_WORKER if self.gpu and not self.light else _BYTES_PER_WORKER

    def weight(self, index: int) -> float:
        weights = self.seconds or self.counts
        return weights[index] if weights else 1.0

    def longest_first(self) -> list[int]:
        """Long items go first, so that no worker is still busy with one when the rest end."""
        return sorted(range(len(self.items)), key=self.weight, reverse=True)

    def time_limit(self, index: int) -> float:
        chosen = self.timeout_seconds or float(os.environ.get("JEGAL_ITEM_TIMEOUT_SECONDS", 0))
        return chosen or _TIMEOUT_SECONDS + _TIMEOUT_PER_MEDIA_SECOND * self.weight(index)


class OnDemand(Sequence[Item]):
    """Items that are made each time they are needed, as all of them would take too much memory."""

    def __init__(self, count: int, make: Callable[[int], Item]) -> None:
        self._indices, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._make(self._indices[index])


def execute(work: Work[Item], *reads: Location) -> Generator[tuple[Item, Any], None, None]:
    """Yield each item with its result or its `Failure`, as they finish.

    Every node of a cluster must see `reads`. A single item runs in this process, since its crash
    can lose no other.
    """
    with Executor(reads, place="process" if len(work.items) == 1 else None) as executor:
        yield from executor.map(work)


def execute_all(
    work: Work[Item], *reads: Location, name: Callable[[Item], str] | None = None
) -> list[Any]:
    """Every result of `execute_each`, in order."""
    results = dict(execute_each(work, *reads, name=name))
    return [results[index] for index in range(len(work.items))]


def execute_each(
    work: Work[Item], *reads: Location, name: Callable[[Item], str] | None = None
) -> _Results:
    """Each result as it finishes. The first failure is an error that starts with its item's `name`.

    Isolation would save nothing here, so work for one local worker runs in this process.
    """
    chosen, pool = choose(work)
    place: Place | None = "process" if (chosen, pool.workers) == ("cores", 1) else None
    with (
        Executor(reads, place=place) as executor,
        closing(executor.indexed(work)) as finished,
    ):
        for index, result in finished:
            if isinstance(result, Failure):
                prefix = f"{name(work.items[index])}: " if name else ""
                raise JegalError(prefix + result.reason)
            yield index, result


def choose(work: Work[Any]) -> tuple[Place, Pool]:
    """Where the work runs, and the workers that it is worth on this machine."""
    media_seconds = sum(work.seconds or ())
    if work.seconds is None:
        worth = math.ceil((sum(work.counts or ()) or len(work.items)) / _QUICK_ITEMS_PER_WORKER)
    else:
        worth = math.ceil(media_seconds / _LIGHT_SECONDS_PER_WORKER) if work.light else sys.maxsize
    gpus = machine.visible_gpus() if work.gpu else 0
    room = min(machine.usable_cores(), machine.available_memory_bytes() // work.memory_bytes)
    gpu_bytes = machine.free_gpu_bytes() if gpus else None
    pool = size_pool([Node(room, gpus)], min(len(work.items), worth), gpu_bytes, work.tracks)
    large = not work.light and media_seconds > _SECONDS_OF_A_LARGE_JOB
    needs_ray = is_configured() or (pool.workers > 1 and (gpus > 1 or large))
    return "ray" if needs_ray else "cores", pool


class Executor:
    """Runs the stages of one job, which share a Ray session or a pool of child processes."""

    def __init__(
        self,
        reads: Sequence[Location] = (),
        writes: Sequence[Location] = (),
        place: Place | None = None,
    ) -> None:
        self._reads, self._writes, self._place = reads, writes, _forced_place() or place
        self._resources = ExitStack()
        self._pool: list[Child] = []
        self._joined_ray = False
        self._logged: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def map(self, work: Work[Item]) -> Iterator[tuple[Item, Any]]:
        """Yield each item with its result or its `Failure`, as they finish."""
        return ((work.items[index], result) for index, result in self.indexed(work))

    def indexed(self, work: Work[Any]) -> _Results:
        if not work.items:
            return
        chosen, pool = choose(work)
        place = self._place or chosen
        if place == "ray":
            self._join_ray()
        run = {"process": self._in_process, "cores": self._on_cores, "ray": self._on_ray_data}
        total = sum(map(work.weight, range(len(work.items))))
        # The executor ends the stage too, in case the caller leaves this generator unfinished.
        with self._resources.enter_context(ExitStack()) as stage:
            results = stage.enter_context(closing(run[place](work, pool)))
            advance = stage.enter_context(_progress(work.title, total))
            for index, result in results:
                if isinstance(result, Failure) and result.fatal:
                    raise (StorageError if result.storage else JegalError)(result.reason)
                advance(work.weight(index))
                yield index, result

    def _in_process(self, work: Work[Any], _: Pool) -> _Results:
        worker = work.make_worker()
        for index, item in enumerate(work.items):
            yield index, attempt(worker, item)

    def _on_cores(self, work: Work[Any], pool: Pool) -> _Results:
        workers = pool.workers
        if work.gpu:  # use new children, so that their exit frees the networks' memory
            threads = max(1, machine.usable_cores() // workers)
            # They all use the first GPU. Without `nvidia-smi`, none is counted, and one may try.
            on_gpu = max(1, pool.per_gpu)
            children = [Child(self._log_once, threads, gpu=n < on_gpu) for n in range(workers)]
        else:
            self._pool += [Child(self._log_once) for _ in range(len(self._pool), workers)]
            children = self._pool[:workers]
        for child in children:
            self._resources.callback(child.close)
        worker = pack(work.make_worker)
        waiting = iter(work.longest_first() if workers > 1 else range(len(work.items)))
        busy: dict[Child, int] = {}

        def feed(child: Child) -> None:
            if (index := next(waiting, None)) is not None:
                child.submit(worker, pickle.dumps(work.items[index]), work.time_limit(index))
                busy[child] = index
            elif work.gpu:
                child.close()

        for child in children:
            feed(child)
        while busy:
            wait_for_any(list(busy))
            for child in list(busy):
                if (result := child.result()) is not None:
                    index = busy.pop(child)
                    feed(child)  # keep it busy while the caller handles this result
                    yield index, pickle.loads(result)

    def _on_ray_data(self, work: Work[Any], local: Pool) -> _Results:
        most = len(work.items) if is_configured() or self._place else local.workers
        return run_on_ray_data(work, most, self._log_once)

    def _join_ray(self) -> None:
        if not self._joined_ray:
            self._resources.enter_context(ray_session())
            self._joined_ray = True
            for location in self._reads:
                check_shared(location, writable=False)
            for location in self._writes:
                check_shared(location, writable=True)

    def _log_once(self, message: LogMessage) -> None:
        """Several workers, or several stages, may read one file and say the same about it."""
        if hash(message.text) not in self._logged:
            self._logged.add(hash(message.text))
            logging.getLogger(message.logger).log(message.level, "%s", message.text)


def _forced_place() -> Place | None:
    forced = os.environ.get("JEGAL_EXECUTOR") or None
    if forced and forced not in get_args(Place):
        raise JegalError(f"JEGAL_EXECUTOR must be process, cores or ray, not {forced!r}")
    return cast(Place | None, forced)


@contextmanager
def _progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """A bar whose clock goes on while nothing finishes, as when nodes are still starting."""
    bar, updating = progress_bar(title, total), threading.Lock()

    def advance(amount: float) -> None:
        with updating:
            bar.update(amount)

    with closing(bar), repeating(partial(advance, 0), _TICK_SECONDS):
        yield advance
