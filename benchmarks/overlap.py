"""How much of the gradients' reduction the backward pass hides, between two nodes on a slow link.

python benchmarks/overlap.py [--clips 24] [--megabits 1000] [--repeats 2]

It needs root and iproute2. Each node is a network namespace with one worker on one thread, and `tc`
limits the link between them. The same full-size forward and backward pass is timed without any
reduction, with one reduction afterwards, and as training does it.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import torch
import torch.distributed as dist
from generated import full_size, samples, write_language_model

from jegal.models.precision import training_dtype
from jegal.training.batches import collate
from jegal.training.replica import Replica
from jegal.training.step import StepContext, compute_gradients


class Switched(Replica):
    reduces = True

    def accumulating(self, index: int, passes: int) -> AbstractContextManager[None]:
        return super().accumulating(index, passes if self.reduces else passes + 1)


def work(options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    meeting = f"file://{options.folder}/meeting"
    dist.init_process_group("gloo", meeting, rank=options.rank, world_size=2)
    network, settings = full_size(options.folder)
    replica, parts = Switched(network), [collate(network, samples(options.clips, options.rank))]
    context = StepContext(dtype=training_dtype("auto", torch.device("cpu")))

    def seconds(reduction: str) -> float:
        replica.reduces = reduction == "overlapped"
        dist.barrier()
        began = time.perf_counter()
        compute_gradients(replica, parts, settings, context)
        if reduction == "afterwards":
            dist.all_reduce(torch.cat([p.grad.flatten() for p in network.parameters()]))
        dist.barrier()
        return time.perf_counter() - began

    seconds("overlapped")  # to warm up
    forms = ("none", "afterwards", "overlapped")
    times = [[seconds(form) for form in forms] for _ in range(options.repeats)]
    none, afterwards, overlapped = map(statistics.median, zip(*times, strict=True))
    if options.rank == 0:
        megabytes = sum(p.nbytes for p in network.parameters()) / 1e6
        print(f"{megabytes:.0f} MB at {options.megabits} Mbit/s, {options.clips} clips a worker")
        print(f"none {none:.2f} s, afterwards {afterwards:.2f} s, overlapped {overlapped:.2f} s")
        print(f"hidden: {(afterwards - overlapped) / (afterwards - none):.0%} of the reduction")
    dist.destroy_process_group()


def run(words: str) -> None:
    subprocess.run(words.split(), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=24, help="for each worker")
    parser.add_argument("--megabits", type=int, default=1000, help="a second, each way")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank is not None:
        return work(options)
    nodes = [f"overlap-{os.getpid()}-{rank}" for rank in range(2)]
    with ExitStack() as stack:
        folder = write_language_model(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        for node in nodes:
            run(f"ip netns add {node}")
            stack.callback(run, f"ip netns delete {node}")
        run(f"ip -n {nodes[0]} link add eth0 type veth peer name eth0 netns {nodes[1]}")
        workers = []
        for rank, node in enumerate(nodes):
            run(f"ip -n {node} address add 10.0.0.{rank + 1}/24 dev eth0")
            run(f"ip -n {node} link set eth0 up")
            shaping = f"tbf rate {options.megabits}mbit burst 256kb latency 100ms"
            run(f"tc -n {node} qdisc add dev eth0 root {shaping}")
            command = [sys.executable, *sys.argv, f"--rank={rank}", f"--folder={folder}"]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "eth0"}
            workers.append(
                subprocess.Popen(["ip", "netns", "exec", node, *command], env=environment)
            )
            stack.callback(workers[-1].kill)
        sys.exit(any(worker.wait() for worker in workers))


if __name__ == "__main__":
    main()
