"""Running work in a child process, so that a crash or a hang costs one item.

Ray Data would retry a segfault without end, and wait for ever on a hang.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from jegal.errors import JegalError


class Failure(NamedTuple):
    reason: str


class Isolated:
    """Calls `make_worker()(item)` in one long-lived child, which is replaced if it dies."""

    def __init__(self, make_worker: Callable[[], Callable[[Any], Any]]) -> None:
        self._make_worker = make_worker
        self._child: subprocess.Popen[bytes] | None = None

    def __call__(self, item: Any, timeout_seconds: float) -> Any:
        """The worker's result, or a `Failure`."""
        child = self._child or self._start()
        try:
            self._pipe.send(item)
            if self._pipe.poll(timeout_seconds):
                return self._pipe.recv()
            reason = f"its worker was stopped after {timeout_seconds:.0f} s without an answer"
        except (EOFError, OSError):
            code = child.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            reason = f"its worker crashed ({cause})"
        self.close()
        return Failure(reason)

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            self._pipe.close()
            self._child = None

    def _start(self) -> "subprocess.Popen[bytes]":
        self._pipe, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._pipe.send(self._make_worker)
        return self._child


def serve(descriptor: int) -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    pipe = Connection(descriptor)
    make_worker, worker = pipe.recv(), None
    while True:
        try:
            item = pipe.recv()
        except EOFError:
            return
        try:
            worker = worker or make_worker()
            result = worker(item)
        except JegalError as error:
            result = Failure(str(error))
        except Exception as error:
            traceback.print_exc()
            result = Failure(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        pipe.send(result)


def _end_with(parent: int) -> None:
    """A killed job must not leave a child that goes on writing."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
