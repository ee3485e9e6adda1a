"""What a Ray cluster's nodes have to offer, and how many training workers fit on them."""

import logging
import math
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jegal.cluster.session import is_configured
from jegal.errors import JegalError
from jegal.storage import Location

log = logging.getLogger(__name__)

CPU_NODES, GPU_NODES = "JEGAL_CPU_NODES", "JEGAL_GPU_NODES"
GPU_LABEL = "jegal/gpu"  # "true" on a group of GPU nodes, for an autoscaler to see
MAX_CPUS_PER_WORKER = 8


class NodeSize(NamedTuple):
    cpus: int
    gpus: int
    memory: float  # in bytes; infinite where it is not known


class Placement(NamedTuple):
    workers: int
    cpus: float  # for each
    gpu: bool

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def each(self) -> str:
        return "a GPU" if self.gpu else f"{self.cpus:g} CPU(s)"


def planned_nodes() -> list[NodeSize]:
    """The nodes that an autoscaler can add, or else the live ones."""
    return _autoscaler_nodes() or list(_live_nodes().values())


def off_gpu_nodes() -> dict[str, str]:
    """A label selector for work that must neither keep a GPU node up nor make one start."""
    return {GPU_LABEL: "!true"} | _avoiding(lambda node: node.gpus > 0)


def off_the_head() -> dict[str, str]:
    """A label selector for the nodes that take work. A head that takes none declares no CPUs."""
    return _avoiding(lambda node: not node.cpus)


def _avoiding(unwanted: Callable[[NodeSize], bool]) -> dict[str, str]:
    ids = [node_id for node_id, node in _live_nodes().items() if unwanted(node)]
    return {"ray.io/node-id": f"!in({','.join(ids)})"} if ids else {}


def _live_nodes() -> dict[str, NodeSize]:
    import ray

    declared = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return {
        node_id: NodeSize(int(has.get("CPU", 0)), int(has.get("GPU", 0)), has.get("memory", 0))
        for node_id, has in declared.items()
    }


def _autoscaler_nodes() -> list[NodeSize]:
    """The nodes that the cluster can grow to. It grows only for work that is already waiting."""
    nodes = []
    for variable in (CPU_NODES, GPU_NODES) if is_configured() else ():
        stated = os.environ.get(variable) or "0x0"
        if not (match := re.fullmatch(r"(\d+)x(\d+)(?:x(\d+))?", stated.strip())):
            raise JegalError(f"{variable} must be NODESxCPUS or NODESxCPUSxGPUS, not {stated!r}")
        count, cpus, gpus = map(int, match.groups("0"))
        nodes += [NodeSize(cpus, gpus, memory=math.inf)] * count
    return nodes


def default_workers(cpus: int, gpus: int, most: int) -> int:
    return max(1, min(most, gpus or min(4, cpus // 2)))


def place_workers(wanted: int | None, most: int) -> Placement:
    """A GPU each where there are GPUs, and as many CPUs each as will fit on the nodes."""
    nodes = planned_nodes()
    cpus, gpus = [node.cpus for node in nodes], [node.gpus for node in nodes]
    workers = wanted or default_workers(sum(cpus), sum(gpus), most)

    def workers_that_fit(each: float) -> int:
        fitting = [int(count // each) for count in cpus]
        return sum(map(min, fitting, gpus)) if any(gpus) else sum(fitting)

    # If nothing fits, the cluster may yet grow; a machine of our own cannot, so workers share.
    sizes = [*range(MAX_CPUS_PER_WORKER, 0, -1), *([] if is_configured() else [0.5, 0.25, 0.125])]
    each = next((size for size in sizes if workers_that_fit(size) >= workers), None)
    if each is None:
        kind = f"{sum(gpus)} GPUs" if any(gpus) else f"{sum(cpus)} CPUs"
        if not is_configured() or _autoscaler_nodes():
            owner = "job" if is_configured() else "machine"
            raise JegalError(f"training.workers={workers} is too many for this {owner}'s {kind}")
        log.warning("Waiting for the cluster to grow: %s cannot hold %d workers.", kind, workers)
    return Placement(workers, each or 1, any(gpus))


def check_shared(location: Location, writable: bool) -> None:
    """Refuse a local path that another node of the running cluster cannot see."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"]]
    if not location.is_local or len(nodes) == 1:
        return
    # Another node may have a folder of the same name, so look for a file that only we know.
    mark = location / f".{uuid.uuid4().hex}" if writable else location
    if writable:
        mark.write_bytes(b"")
    try:
        exists = ray.remote(num_cpus=0)(lambda path: Path(path).exists())
        for node in nodes:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            if not ray.get(exists.options(scheduling_strategy=there).remote(mark.path)):
                raise JegalError(
                    f"the node {node['NodeManagerAddress']} cannot see {location}: use an s3:// "
                    "address, or a file system that every node mounts"
                )
    finally:
        if writable:
            mark.delete()
