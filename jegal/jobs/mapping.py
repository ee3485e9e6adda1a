"""The Ray Data stage that all batch work uses: a pool of actors, each with its models loaded."""

import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from tqdm import tqdm

from jegal.cluster.session import batch_cpus, node_resources, ray_session
from jegal.errors import JegalError
from jegal.jobs.isolation import Failure, Isolated

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_MAX_BLOCKS = 20_000
_QUICK_BLOCKS_PER_ACTOR = 4
# An item's time limit is far above what any working machine needs, model loading included.
_TIMEOUT_SECONDS, _TIMEOUT_PER_MEDIA_SECOND = 900, 20


def map_items(
    make_worker: Callable[[], Callable[[Item], Any]],
    items: Sequence[Item],
    title: str,
    seconds: Sequence[float] | None = None,
    gpu: bool = False,
) -> Iterator[tuple[Item, Any]]:
    """Yield each item with its result, or with a `Failure`, as they finish.

    `seconds` gives the length of each item's media, for the time left and the time limit; items
    without it are taken to be quick. With `gpu`, each actor gets one if the cluster has any.
    """
    if not items:
        return
    with ray_session():
        import ray.data
        from ray import cloudpickle

        gpus = sum(node_resources("GPU")) if gpu else 0
        actors = min(len(items), gpus or batch_cpus())
        weights = seconds or [1.0] * len(items)
        blocks = min(len(items), _MAX_BLOCKS if seconds else _QUICK_BLOCKS_PER_ACTOR * actors)
        # Longest first and dealt out in turn, so no actor is left alone with long items at the end.
        order = sorted(range(len(items)), key=lambda index: -weights[index])
        rows = [
            {
                "index": index,
                "item": pickle.dumps(items[index]),
                "timeout": _time_limit(weights[index]),
            }
            for block in range(blocks)
            for index in order[block::blocks]
        ]
        # A waiting block hides Ray's delay between two, but among few it could idle another actor.
        queued = 2 if blocks >= 8 * actors else 1
        results = ray.data.from_items(rows, override_num_blocks=blocks).map(
            _Actor,
            fn_constructor_args=[cloudpickle.dumps(ray.put(make_worker))],  # it may hold weights
            compute=ray.data.ActorPoolStrategy(size=actors, max_tasks_in_flight_per_actor=queued),
            num_cpus=0 if gpus else 1,
            num_gpus=1 if gpus else 0,
        )
        with _progress_bar(title, sum(weights)) as bar:
            for block in results.iter_batches(
                batch_size=None, batch_format="pyarrow", prefetch_batches=0
            ):
                for row in block.to_pylist():
                    result = pickle.loads(row["result"])
                    if isinstance(result, Failure) and result.fatal:
                        raise JegalError(result.reason)
                    bar.update(weights[row["index"]])
                    yield items[row["index"]], result


def map_here(
    make_worker: Callable[[], Callable[[Item], Any]], items: Sequence[Item], title: str
) -> Iterator[tuple[Item, Any]]:
    """`map_items` in one child process, for quick items that are too few to be worth Ray."""
    with closing(Isolated(make_worker)) as work, _progress_bar(title, len(items)) as bar:
        for item in items:
            yield item, work(item, _time_limit(0))
            bar.update()


def _time_limit(media_seconds: float) -> float:
    chosen = float(os.environ.get("JEGAL_ITEM_TIMEOUT_SECONDS", 0))
    return chosen or _TIMEOUT_SECONDS + _TIMEOUT_PER_MEDIA_SECOND * media_seconds


def successes(results: Iterable[tuple[Item, Any]], name: Callable[[Item], str]) -> Iterator[Any]:
    """For work of which no part may be missing."""
    for item, result in results:
        if isinstance(result, Failure):
            raise JegalError(f"{name(item)}: {result.reason}")
        yield result


def _progress_bar(title: str, total: float) -> tqdm:
    interactive = sys.stderr.isatty()
    return tqdm(
        file=sys.stderr if interactive else _Lines(),
        leave=interactive,
        delay=0 if interactive else 30,
        miniters=0,
        desc=title,
        total=total,
        bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed} so far, {remaining} left",
        mininterval=0.2 if interactive else 30,
        smoothing=0,
    )


class _Lines:
    """In a log file, a bar that redraws itself would be one endless line."""

    def write(self, text: str) -> None:
        if text.strip():
            log.info(text.strip())


class _Actor:
    def __init__(self, reference: bytes) -> None:
        import ray

        self._work = Isolated(ray.get(pickle.loads(reference)))

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        result = self._work(pickle.loads(row["item"]), float(row["timeout"]))
        return {"index": row["index"], "result": pickle.dumps(result)}
