"""The executor's work on Ray Data: a pool of actors, each with one child process."""

import pickle
import tempfile
import uuid
import zlib
from collections.abc import Callable, Generator, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jegal.cluster import machine
from jegal.cluster.nodes import off_gpu_nodes, planned_nodes
from jegal.cluster.ray_internals import map_on_unequal_actors
from jegal.jobs.isolation import Child, Failure, LogMessage, pack
from jegal.jobs.pools import Node, Pool, size_pool

if TYPE_CHECKING:
    from jegal.jobs.executor import Work

# The driver keeps a record of every block. With more items than this, a block holds several.
_MAX_BLOCKS = 20_000
_TRIES = 3  # of an item whose actor dies


def run_on_ray_data(
    work: "Work[Any]", most_workers: int, on_log: Callable[[LogMessage], None]
) -> Generator[tuple[int, Any], None, None]:
    import ray.data
    from ray import cloudpickle

    pool, memory, selector = _plan(work, most_workers)
    order, blocks = work.longest_first(), min(len(work.items), _MAX_BLOCKS)
    tasks = ray.data.from_items(
        [_block(work, order[block::blocks]) for block in range(blocks)], override_num_blocks=blocks
    )
    tasks.context.execution_no_progress_timeout_s = -1  # each item has its own time limit
    # Set here, it also holds for the nodes that Ray Data itself asks an autoscaler for.
    tasks.context.execution_options.label_selector = selector
    # Ray counts in ten-thousandths, and a share that was rounded up would not fit.
    shares = [{"num_gpus": 10_000 // pool.per_gpu / 10_000} for _ in range(pool.on_gpus)]
    # By reference, since it may hold weights.
    worker = cloudpickle.dumps(ray.put(pack(work.make_worker)))
    results = map_on_unequal_actors(
        tasks,
        _Actor,
        chain(shares, repeat({})),
        fn_constructor_args=[worker, uuid.uuid4().hex, _TRIES],
        # A second block in an actor's queue would wait behind an item that hangs.
        compute=ray.data.ActorPoolStrategy(size=pool.workers, max_tasks_in_flight_per_actor=1),
        num_cpus=1,
        memory=memory,
    )
    for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for row in batch.to_pylist():
            for message in pickle.loads(row["log"]):
                on_log(message)
            yield row["index"], pickle.loads(row["result"])


def _plan(work: "Work[Any]", most_workers: int) -> tuple[Pool, int, dict[str, str] | None]:
    """The pool, each actor's bytes of memory, and a label selector for their nodes."""
    import ray

    nodes = [node for node in planned_nodes() if node.cpus]
    gpu_bytes, selector = None, None
    if work.gpu and any(node.gpus for node in nodes):
        gpu_bytes = ray.get(ray.remote(num_cpus=0, num_gpus=0.01)(machine.free_gpu_bytes).remote())
    elif plain := [node for node in nodes if not node.gpus]:
        nodes, selector = plain, off_gpu_nodes()
    # An actor that fits no node would wait for ever.
    memory = int(min(work.memory_bytes, max((n.memory for n in nodes), default=work.memory_bytes)))
    rooms = [Node(int(min(node.cpus, node.memory / memory)), node.gpus) for node in nodes]
    return size_pool(rooms, most_workers, gpu_bytes, work.tracks), memory, selector


def _block(work: "Work[Any]", indices: list[int]) -> dict[str, bytes]:
    tasks = [(index, pickle.dumps(work.items[index]), work.time_limit(index)) for index in indices]
    return {"tasks": zlib.compress(pickle.dumps(tasks), 1)}


class _Actor:
    def __init__(self, reference: bytes, stage: str, tries: int) -> None:
        import ray

        self._worker: bytes = ray.get(pickle.loads(reference))
        self._stage, self._tries = stage, tries
        self._messages: list[LogMessage] = []
        # Ray leaves the node's GPUs visible to an actor that has asked for none.
        self._child = Child(self._messages.append, gpu=bool(ray.get_gpu_ids()))

    def __call__(self, block: dict[str, bytes]) -> Iterator[dict[str, Any]]:
        for index, item, timeout in pickle.loads(zlib.decompress(block["tasks"])):
            self._messages.clear()
            result = self._run(index, item, timeout)
            yield {"index": index, "result": result, "log": pickle.dumps(self._messages)}

    def _run(self, index: int, item: bytes, timeout: float) -> bytes:
        """Ray kills an actor whose node is short of memory, and gives its item out again."""
        tally = Path(tempfile.gettempdir(), f"jegal-{self._stage}-{index}")
        with tally.open("ab") as file:
            tries = file.tell() + file.write(b".")
        if tries > self._tries:
            return pickle.dumps(Failure("its worker was killed, most likely for lack of memory"))
        result = self._child.run(self._worker, item, timeout)
        tally.unlink(missing_ok=True)
        return result
