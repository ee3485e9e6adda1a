"""How many workers a job gets, and which of them share the GPUs.

Every worker on a GPU holds a CUDA context and its own copy of the networks, so the GPU's memory
bounds their number. Tracking is far slower than the networks, so when a job tracks people, the
remaining cores get workers too, which run the networks on the CPU.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

# A context, the text encoder, Whisper small, an aligner and their batches. It is an estimate.
_GPU_BYTES_PER_WORKER = 3.5 * 2**30


class Node(NamedTuple):
    room: int  # the workers that its cores and memory allow
    gpus: int


class Pool(NamedTuple):
    workers: int
    on_gpus: int = 0  # of those workers
    per_gpu: int = 0


def size_pool(nodes: Sequence[Node], most: int, gpu_bytes: int | None, tracks: bool) -> Pool:
    """`gpu_bytes` is the free memory of each GPU, or None for a job that is to use none."""
    everywhere = max(1, min(most, sum(node.room for node in nodes)))
    if gpu_bytes is None:
        return Pool(everywhere)
    fitting = max(1, int(gpu_bytes // _GPU_BYTES_PER_WORKER))
    on_gpus = max(1, min(most, sum(min(node.room, node.gpus * fitting) for node in nodes)))
    # Ray fills one GPU before the next, so each worker's share is as large as the nodes allow.
    per_gpu = next(
        count
        for count in range(math.ceil(on_gpus / sum(node.gpus for node in nodes)), fitting + 1)
        if count == fitting or sum(min(node.room, node.gpus * count) for node in nodes) >= on_gpus
    )
    return Pool(everywhere if tracks else on_gpus, on_gpus, per_gpu)
