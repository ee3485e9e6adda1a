"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable

import torch


def synchronised_clock(device: torch.device) -> float:
    """The time in seconds, once `device` has finished what it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def median_seconds(work: Callable[[], object], repeats: int, device: torch.device) -> float:
    """Wall time, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = synchronised_clock(device)
        work()
        times.append(synchronised_clock(device) - began)
    return statistics.median(times[1:])
