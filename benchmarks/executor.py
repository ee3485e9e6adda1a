"""What the executor costs its driver for each item, with workers that do nothing.

    python -m benchmarks.executor [--items 2000] [--result-bytes 100000] [--place ray]

The items are synthetic sources. They are made before the memory is first measured.
"""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import psutil

from jegal.cluster.session import ray_session
from jegal.jobs.executor import Work, execute
from jegal.recordings.source import Source
from jegal.storage import Location


def private_mebibytes() -> float:
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 2**20


def worker(result_bytes: int) -> Callable[[Source], bytes]:
    return lambda _: bytes(result_bytes)


def main() -> None:
    from benchmarks.executor import worker  # a child cannot import __main__

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--result-bytes", type=int, default=100_000)
    parser.add_argument("--place", choices=["ray", "cores"], default="ray")
    arguments = parser.parse_args()
    os.environ["JEGAL_EXECUTOR"] = arguments.place
    names = (f"talks/{number:07}.mp4" for number in range(arguments.items))
    items = [Source(name=name, video=Location.of(f"/{name}")) for name in names]
    work = Work("Idling", partial(worker, arguments.result_bytes), items, [5.0] * len(items))
    with ray_session() if arguments.place == "ray" else nullcontext():
        before = peak = private_mebibytes()
        cpu, wall = time.process_time(), time.perf_counter()
        for count, (_, result) in enumerate(execute(work)):
            assert len(result) == arguments.result_bytes
            if not count % 100:
                peak = max(peak, private_mebibytes())
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"{count + 1} items: {wall:.0f} s, and {cpu:.0f} CPU s of the driver's")
    print(f"the driver's memory grew from {before:.0f} to {peak:.0f} MiB")


if __name__ == "__main__":
    main()
