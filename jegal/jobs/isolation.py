"""Running work in a child process, so that a crash or a hang costs one item.

Ray Data would retry a segfault without end, and wait for ever on a hang.
"""

import logging
import os
import pickle
import re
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
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from jegal import plugins
from jegal.errors import JegalError, one_line, storage_fault
from jegal.outages import WORKER
from jegal.privacy import NO_TELEMETRY

_GPU_IS_FULL = re.compile(r"CUDA.*out of memory|_STATUS_ALLOC_FAILED")

MakeWorker = Callable[[], Callable[[Any], Any]]


class Failure(NamedTuple):
    reason: str
    expected: bool = True  # if not, the worker may be broken, as after a CUDA error
    fatal: bool = False  # the worker could not be made or the storage failed: no item can succeed
    storage: bool = False  # it was the storage, and no mistake of the user's


class LogMessage(NamedTuple):
    logger: str
    level: int
    text: str


def pack(make_worker: MakeWorker) -> bytes:
    """What a child needs to make the worker. Only the child unpacks it and imports its modules."""
    return pickle.dumps((plugins.registered(), make_worker))


class Child:
    """A long-lived process that works on one item at a time, and is replaced if it dies."""

    def __init__(
        self, on_log: Callable[[LogMessage], object], threads: int = 1, gpu: bool = False
    ) -> None:
        self._on_log, self._threads, self._gpu = on_log, threads, gpu
        self._process: subprocess.Popen[bytes] | None = None
        self._worker: bytes | None = None
        self.deadline = 0.0

    def submit(self, worker: bytes, item: bytes, timeout_seconds: float) -> None:
        """Start on a pickled item. `worker` comes from `pack`, and is sent only when it changes."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._start()
        self._timeout, self.deadline = timeout_seconds, time.monotonic() + timeout_seconds
        with suppress(ConnectionError):  # it has just died, which `result` reports
            self._pipe.send_bytes(b"" if worker is self._worker else worker)
            self._pipe.send_bytes(item)
        self._worker, self._item = worker, item

    def result(self) -> bytes | None:
        """The pickled result or `Failure`, or None while the item is in progress."""
        assert self._process and self._worker
        try:
            while self._pipe.poll():
                message = self._pipe.recv()
                if isinstance(message, LogMessage):
                    self._on_log(message)
                    continue
                result, broken = message
                if broken and self._gpu and _GPU_IS_FULL.search(pickle.loads(result).reason):
                    self._retry_without_gpu(self._worker)
                    return None
                if broken:
                    self.close()
                return result
            if time.monotonic() < self.deadline:
                return None
            reason = f"its worker was stopped after {self._timeout:.0f} s without an answer"
            failure = Failure(reason)
        except (EOFError, OSError):
            failure = _cause_of_death(self._process.wait())
        self.close()
        return pickle.dumps(failure)

    def run(self, worker: bytes, item: bytes, timeout_seconds: float) -> bytes:
        self.submit(worker, item, timeout_seconds)
        while (result := self.result()) is None:
            wait_for_any([self])
        return result

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._pipe.close()
            self._scratch.cleanup()
            self._process = self._worker = None

    def _retry_without_gpu(self, worker: bytes) -> None:
        """A full GPU is no fault of the item's, and leaving it makes room for the other workers."""
        note = "The GPU's memory ran out, so a worker carries on with the CPU alone."
        self._on_log(LogMessage(__name__, logging.WARNING, note))
        self.close()
        self._gpu = False
        self.submit(worker, self._item, self._timeout)

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        self._scratch = tempfile.TemporaryDirectory(prefix="jegal-", ignore_cleanup_errors=True)
        defaults = NO_TELEMETRY | {"OMP_NUM_THREADS": str(self._threads)}
        own = {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": self._scratch.name, WORKER: "1"}
        own |= {} if self._gpu else {"CUDA_VISIBLE_DEVICES": ""}
        code = f"import {__name__} as m; m.serve({theirs.fileno()}, {os.getpid()})"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],  # -P: import nothing from the working folder
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard output is for results
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which then ends this child
                env=defaults | dict(os.environ) | own,
            )


def wait_for_any(children: list[Child]) -> None:
    """Return when one of these busy children has sent something, died or run out of time."""
    seconds = min(child.deadline for child in children) - time.monotonic()
    seconds = min(seconds, 3600)  # the system call refuses a very long timeout
    wait([child._pipe for child in children], max(0, seconds))


def attempt(work: Callable[..., Any], *given: Any) -> Any:
    """The result, or a `Failure`."""
    try:
        return work(*given)
    except Exception as error:
        if fault := storage_fault(error):  # a reader may have blamed its file for it
            reason = fault if isinstance(error, JegalError) else one_line(error)
            return Failure(reason, expected=False, fatal=True, storage=True)
        if isinstance(error, JegalError):
            return Failure(str(error))
        traceback.print_exc()
        return Failure(one_line(error), expected=False)


def _cause_of_death(status: int) -> Failure:
    if status == -signal.SIGKILL:
        return Failure("its worker was killed, most likely for lack of memory")
    if status == -signal.SIGBUS:  # how Linux reports that a mapped file cannot be read
        reason = "a file could not be read from its disk, or was cut short meanwhile (bus error)"
        return Failure(reason, fatal=True, storage=True)
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return Failure(f"its worker crashed ({cause})")


def serve(descriptor: int, parent: int) -> None:
    """The child's main function."""
    threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()
    with suppress(OSError):  # when memory runs out, Linux kills this process and not its parent
        Path("/proc/self/oom_score_adj").write_text("1000")
    pipe = Connection(descriptor)
    sender = _Sender(pipe)
    log = logging.getLogger("jegal")
    log.handlers, log.propagate = [sender], False
    log.setLevel(logging.INFO)
    with suppress(EOFError, ConnectionError):  # the parent has gone
        _answer(pipe, sender)
    _exit()


class _Sender(logging.Handler):
    """Sends log messages and results to the parent, from any thread."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe, self._sending = pipe, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(LogMessage(record.name, record.levelno, record.getMessage()))

    def send(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)


def _answer(pipe: Connection, sender: _Sender) -> NoReturn:
    worker: Any = None
    while True:
        # Both are read before the slow imports, so that the parent is free to start other children.
        packed, item = pipe.recv_bytes(), pipe.recv_bytes()
        if packed:
            worker = attempt(_unpack, packed)
        del packed  # it may hold a model's weights
        if isinstance(worker, Failure):
            result = worker._replace(fatal=True)
        else:
            result = attempt(_on_pickled, worker, item)
        sender.send((pickle.dumps(result), isinstance(result, Failure) and not result.expected))


def _on_pickled(worker: Callable[[Any], Any], item: bytes) -> Any:
    return worker(pickle.loads(item))


def _unpack(packed: bytes) -> Callable[[Any], Any]:
    registered, make_worker = pickle.loads(packed)
    plugins.restore(registered)
    return make_worker()


def _exit_with_parent(parent: int) -> None:
    """A killed job must not leave a child that goes on writing."""
    while os.getppid() == parent:
        time.sleep(0.2)
    _exit()


def _exit() -> NoReturn:
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)  # this child's own
    os._exit(0)
