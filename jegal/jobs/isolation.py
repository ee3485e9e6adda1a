"""Running work in a child process, so that a crash or a hang costs one item.

Ray Data would retry a segfault without end, and wait for ever on a hang.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn

from jegal.errors import JegalError, one_line, storage_fault


class Failure(NamedTuple):
    reason: str
    expected: bool = True  # if not, the worker may be broken, as after a CUDA error
    fatal: bool = False  # the worker could not be made or the storage failed: no item can succeed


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
                result = self._pipe.recv()
                if isinstance(result, Failure) and not result.expected:
                    self.close()
                return result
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
            self._scratch.cleanup()
            self._child = None

    def _start(self) -> "subprocess.Popen[bytes]":
        self._pipe, theirs = Pipe()
        self._scratch = tempfile.TemporaryDirectory(prefix="jegal-", ignore_cleanup_errors=True)
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                stdout=2,  # standard output is for results
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which then ends this child
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": self._scratch.name},
            )
        self._pipe.send(self._make_worker)
        return self._child


def serve(descriptor: int) -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    pipe = Connection(descriptor)
    with suppress(EOFError, ConnectionError):  # the parent has gone
        _answer(pipe)
    _end()


def _answer(pipe: Connection) -> NoReturn:
    make_worker, worker = pipe.recv(), None
    while True:
        item = pipe.recv()
        worker = worker or attempt(make_worker)
        broken = isinstance(worker, Failure)
        pipe.send(worker._replace(fatal=True) if broken else attempt(worker, item))


def attempt(work: Callable[..., Any], *given: Any) -> Any:
    """The result, or a `Failure`."""
    try:
        return work(*given)
    except JegalError as error:
        return Failure(str(error))
    except Exception as error:
        if not (fault := storage_fault(error)):
            traceback.print_exc()
        return Failure(one_line(error), expected=False, fatal=bool(fault))


def _end_with(parent: int) -> None:
    """A killed job must not leave a child that goes on writing."""
    while os.getppid() == parent:
        time.sleep(0.2)
    _end()


def _end() -> NoReturn:
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)  # this child's own
    os._exit(0)
