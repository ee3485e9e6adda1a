"""Keeping a pod's logs in the workspace, since its disk goes with it.

`python -m jegal.cluster.pod_logs FOLDER` runs beside each Ray node and each plain Job.
"""

import logging
import os
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jegal.errors import StorageError, one_line
from jegal.outages import KUBERNETES_JOB
from jegal.storage import Location
from jegal.workspace import workspace_at

log = logging.getLogger(__name__)

_SECONDS = 30
_THREADS = 8
# S3 cannot append. A large file waits until it has grown, so the bytes sent stay in proportion.
_LARGE_BYTES, _GROWTH = 2**20, 1.25


def kept_logs() -> Location | None:
    """Where the logs of this pod's job go, if this is a pod."""
    job = os.environ.get(KUBERNETES_JOB)
    return workspace_at(None) / "logs" / job if job else None


class LogCopier:
    def __init__(self, folder: Path, target: Location) -> None:
        self._folder, self._target = folder, target
        self._copied: dict[Path, os.stat_result] = {}

    def copy(self, final: bool = False) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            faults = [f for f in pool.map(lambda file: self._copy(file, final), self._files()) if f]
        if faults:
            log.warning("Could not copy %d log(s) to %s: %s", len(faults), self._target, faults[0])

    def _files(self) -> Iterator[Path]:
        """A plain Job's log and those of Ray's sessions, which `session_latest` only links to."""
        yield from self._folder.glob("*.log")
        for logs in self._folder.glob("session_[0-9]*/logs"):
            for folder, _, names in os.walk(logs):
                yield from (Path(folder, name) for name in names)

    def _copy(self, file: Path, final: bool) -> str | None:
        """Returns what went wrong. The next round tries again."""
        try:
            if self._is_due(now := file.stat(), self._copied.get(file), final):
                with (self._target / str(file.relative_to(self._folder))).writing() as copy:
                    shutil.copyfile(file, copy)  # an upload needs a file that stands still
                self._copied[file] = now
        except (OSError, StorageError) as error:
            return one_line(error)
        return None

    @staticmethod
    def _is_due(now: os.stat_result, copied: os.stat_result | None, final: bool) -> bool:
        if copied is None:
            return now.st_size > 0
        if (now.st_size, now.st_mtime_ns) == (copied.st_size, copied.st_mtime_ns):
            return False
        return final or not _LARGE_BYTES < copied.st_size <= now.st_size < _GROWTH * copied.st_size


def main(folder: Path) -> None:
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    if (logs := kept_logs()) is None:
        raise SystemExit(f"{KUBERNETES_JOB} must name the job whose logs these are")
    copier = LogCopier(folder, logs / socket.gethostname())
    print(f"Copying the logs in {folder} to {logs}.", flush=True)
    while not ended.wait(_SECONDS):
        copier.copy()
    copier.copy(final=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
