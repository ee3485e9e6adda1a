"""The cores, memory and GPUs that this process may use, found without importing torch or Ray."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")  # where a container's limits are
_USUAL_GPU_MEBIBYTES = 15_000  # for a GPU that does not say, such as a slice of one


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _limit("cpu.max")
    return max(1, min(cores or 1, quota[0] // quota[1]) if quota else cores or 1)


def available_memory_bytes() -> int:
    return min([psutil.virtual_memory().available, *_limit("memory.max")])


def visible_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    return min(present, sum(name not in ("", "-1") for name in chosen.split(",")))


def free_gpu_bytes() -> int:
    """The least that any visible GPU has free."""
    words = []
    if shutil.which("nvidia-smi"):
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
        query += [f"--id={chosen}"] if chosen else []
        words = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    mebibytes = [int(word) for word in words if word.strip().isdigit()]
    return min(mebibytes, default=_USUAL_GPU_MEBIBYTES) * 2**20


def _limit(name: str) -> list[int]:
    """The numbers in a control group's file, or none if it sets no limit."""
    words = (_CGROUP / name).read_text().split() if (_CGROUP / name).exists() else []
    return [] if "max" in words else list(map(int, words))
