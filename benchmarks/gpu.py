"""The GPU tests and benchmarks in under 8 minutes, and their table for docs/figures.md.

make gpu [PYTHON=python3] [ARGS="--clips 256 step"]

Nothing is installed or downloaded. Without a GPU, everything runs on the CPU at small sizes.
Each part of gpu_parts.py has a process and a share of the time, so a fault loses only its own rows.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
# A part also gets the time that those before it have left. The first starts with a cold disk.
SECONDS = {"step": 90, "loader": 30, "visual": 30, "losses": 35, "tests": 160, "compiled": 120}


class Part(NamedTuple):
    name: str
    command: list[str]
    seconds: float


def run(part: Part, seconds: float, environment: dict[str, str]) -> str | None:
    """Returns what went wrong. The part's own output goes to standard error."""
    process = subprocess.Popen(
        part.command,
        cwd=REPOSITORY,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=2,
        process_group=0,
    )
    try:
        return f"failed with status {status}" if (status := process.wait(seconds)) else None
    except subprocess.TimeoutExpired:
        return f"was stopped after {seconds:.0f} s"
    finally:
        with suppress(ProcessLookupError):  # its ranks and loader processes would hold the GPU
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_all(parts: list[Part]) -> int:
    """Prints the table, and returns the exit status.

    A part appends lines of JSON to the file in JEGAL_GPU_ROWS. Each is a `heading` or a `row`,
    and a row replaces an earlier one with the same first cell.
    """
    heading, rows, failed = "No part got as far as naming the device.", {}, False
    began = deadline = time.monotonic()
    for part in parts:
        print(f"== {part.name}, after {time.monotonic() - began:.0f} s", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            (written := Path(scratch) / "rows").touch()
            paths = filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])
            environment = os.environ | {
                "JEGAL_GPU_ROWS": str(written),
                "TMPDIR": scratch,
                "PYTHONPATH": os.pathsep.join(paths),
                "PYTHONUNBUFFERED": "1",
                "HF_HUB_OFFLINE": "1",
                "HF_HUB_DISABLE_PROGRESS_BARS": "1",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            }
            deadline += part.seconds
            fault = run(part, max(0, deadline - time.monotonic()), environment)
            for line in map(json.loads, written.read_text().splitlines()):
                heading = line.get("heading", heading)
                if row := line.get("row"):
                    rows[row[0]] = row
        if fault:
            rows[part.name], failed = [f"The part `{part.name}`", f"**{fault}**", ""], True
    print(f"\n{heading}\n\n| What | Result | Target on an H100 |\n|---|---|---|")
    for row in rows.values():
        print(f"| {' | '.join(row)} |")
    print(f"\nThis took {time.monotonic() - began:.0f} s.")
    return int(failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(SECONDS)}; all by default")
    parser.add_argument("--clips", type=int, help="in a batch; by default what fits, up to 512")
    parser.add_argument("--patience", type=float, default=1, help="multiplies each part's time")
    options = parser.parse_args()
    if not set(options.parts) <= set(SECONDS):
        parser.error(f"choose from {', '.join(SECONDS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running part ends too
    command = [sys.executable, str(REPOSITORY / "benchmarks/gpu_parts.py")]
    command += [f"--clips={options.clips}"] if options.clips else []
    names = options.parts or SECONDS
    sys.exit(run_all([Part(n, [*command, n], SECONDS[n] * options.patience) for n in names]))


if __name__ == "__main__":
    main()
