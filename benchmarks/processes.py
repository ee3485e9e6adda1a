"""Time and peak memory of a whole command, with every process that it starts."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import psutil

JEGAL = str(Path(sys.executable).with_name("jegal"))


def measure(command: list[object]) -> tuple[float, float]:
    """Seconds, and the largest sum of private resident memory in MiB, sampled twice a second."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.5):
                raise SystemExit(f"{command} failed")
            return time.perf_counter() - began, peak / 2**20
        with suppress(psutil.NoSuchProcess):
            family = [member.memory_info() for member in [process, *process.children(True)]]
            peak = max(peak, sum(memory.rss - memory.shared for memory in family))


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
