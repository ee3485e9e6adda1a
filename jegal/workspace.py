"""Where results go, checks that they will be kept, and locks on their folders."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jegal.background import repeating
from jegal.errors import JegalError
from jegal.storage import Location

DEFAULT_WORKSPACE = "jegal-workspace"
_HEARTBEAT_SECONDS = 2


def workspace_at(address: str | Path | None) -> Location:
    return Location.of(address or os.environ.get("JEGAL_WORKSPACE") or DEFAULT_WORKSPACE)


def check_lasting(location: Location, option: str) -> None:
    """Refuse a place where results could not be written, or would not stay.

    A pod's disk goes with the pod, and Ray deletes a submitted job's copy of its folder.
    """
    if not location.is_local:
        return
    path, volumes = Path(location.path), os.environ.get("JEGAL_VOLUMES")
    if volumes and not any(map(path.is_relative_to, volumes.split(":"))):
        raise JegalError(
            f"{location} would be lost with the job's container, so give {option} as an s3:// "
            f"address or a path in {volumes}"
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


@contextmanager
def exclusively(folder: Location) -> Iterator[None]:
    """Refuse a folder that another command is writing. The lock ends with its process."""
    if not folder.is_local:
        with _leased(folder):
            yield
        return
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder.path, ".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise _busy(folder) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: Location) -> Iterator[None]:
    """S3 has no locks, so the holder keeps rewriting a lease file. An unchanging one is stale."""
    lease = folder / ".lease"
    with suppress(FileNotFoundError):
        seen = lease.read_bytes()
        time.sleep(3 * _HEARTBEAT_SECONDS)
        if lease.read_bytes() != seen:
            raise _busy(folder)

    def renew() -> None:
        lease.write_bytes(uuid.uuid4().bytes)

    renew()
    try:
        with repeating(renew, _HEARTBEAT_SECONDS):
            yield
    finally:
        lease.delete()


def _busy(folder: Location) -> JegalError:
    return JegalError(f"another jegal command is writing {folder}: wait for it")


def copy_folder(source: Location, target: Location) -> None:
    for file in source.files():
        with (target / file.path.removeprefix(f"{source.path}/")).writing() as path:
            file.copy_to(Location.of(path))
