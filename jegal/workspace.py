"""Where results go, checks that they will be kept, and locks on their folders."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from jegal.background import concurrently
from jegal.errors import JegalError
from jegal.storage import Location
from jegal.storage.leases import busy, leased

DEFAULT_WORKSPACE = "jegal-workspace"


def workspace_at(address: str | Path | None) -> Location:
    return Location.of(address or os.environ.get("JEGAL_WORKSPACE") or DEFAULT_WORKSPACE)


def check_lasting(location: Location, option: str) -> None:
    """Refuse a place where results could not be written, or would not stay.

    A pod's disk goes with the pod, and Ray deletes a submitted job's copy of its folder.
    """
    if not location.is_local:
        return
    path, volumes = Path(location.path), os.environ.get("JEGAL_VOLUMES")
    if volumes is not None and not any(map(path.is_relative_to, filter(None, volumes.split(":")))):
        raise JegalError(
            f"{location} would be lost with the job's container, so give {option} as an s3:// "
            f"address{f' or a path in {volumes}' if volumes else ''}"
        )
    if "runtime_resources/working_dir_files/" in location.path:
        raise JegalError(
            f"a submitted job runs in a temporary folder, so give {option} as an absolute path "
            "or an s3:// address"
        )
    if file := next(filter(Path.is_file, path.parents), None):
        raise JegalError(f"{file} is a file and not a folder, so give another {option}")
    folder = next(filter(Path.is_dir, (path, *path.parents[:-1])), None)
    if folder and not os.access(folder, os.W_OK):
        raise JegalError(f"{folder} is read-only, so give another {option}")


class Lock(Protocol):
    def check(self) -> None:
        """Raise StorageError unless the folder is still ours. Call it before each commit."""


class _LocalLock:
    def check(self) -> None:
        """The kernel's lock lasts as long as its process."""


@contextmanager
def exclusively(folder: Location) -> Iterator[Lock]:
    """Refuse a folder that another command is writing. The lock ends with its process."""
    if not folder.is_local:
        with leased(folder) as lease:
            yield lease
        return
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder.path, ".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise busy(folder) from error
    try:
        yield _LocalLock()
    finally:
        lock.release()


def copy_folder(source: Location, target: Location) -> None:
    def copy(file: Location) -> None:
        with (target / file.path.removeprefix(f"{source.path}/")).writing() as path:
            file.copy_to(Location.of(path))

    concurrently(copy, source.files(), threads=8)
