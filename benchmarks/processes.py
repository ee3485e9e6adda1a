"""Time and peak memory of a whole command, with every process that it starts."""

import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import psutil

JEGAL = str(Path(sys.executable).with_name("jegal"))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float  # the largest sum of private resident memory


def cost(command: list[object], server: int | None = None, **options: Any) -> Cost:
    """Sampled four times a second. The `server` process and its children count too."""
    roots = [psutil.Process(server)] if server else []
    cpu: dict[int, float] = {}
    peak = _sample(roots, cpu)
    earlier, reaped, began = sum(cpu.values()), _reaped_seconds(), time.perf_counter()
    process = psutil.Popen(list(map(str, command)), **{"stdout": subprocess.DEVNULL} | options)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise SystemExit(f"{command} failed")
            # Samples miss each process's last moments, and the exact count misses orphans.
            used = max(sum(cpu.values()) - earlier, _reaped_seconds() - reaped)
            return Cost(time.perf_counter() - began, used, peak / 2**20)
        peak = max(peak, _sample([process, *roots], cpu))


def _sample(roots: list[psutil.Process], cpu: dict[int, float]) -> int:
    """Note each process's CPU seconds so far, and return the bytes that they hold."""
    held = 0
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            for member in [root, *root.children(True)]:
                with suppress(psutil.NoSuchProcess):
                    cpu[member.pid] = sum(member.cpu_times()[:2])
                    memory = member.memory_info()
                    held += memory.rss - memory.shared
    return held


def _reaped_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def repeat_video(clip: Path, out: Path, seconds: float) -> Path:
    """Copy the clip's packets end to end, without encoding, until it is that long."""
    with av.open(str(clip)) as source, av.open(str(out), "w") as target:
        streams = {s.index: target.add_stream_from_template(s) for s in source.streams}
        length = source.duration / av.time_base + 0.1
        for turn in range(int(seconds // length) + 1):
            source.seek(0)
            for packet in source.demux():
                if packet.dts is None:
                    continue
                shift = round(turn * length / packet.time_base)
                if (packet.dts + shift) * packet.time_base < seconds:
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = streams[packet.stream.index]
                    target.mux(packet)
    return out
