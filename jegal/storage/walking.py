"""Listing local folders, as streams in no order."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jegal.errors import StorageError

Entry = tuple[str, int, int]  # a path, a size and a date; a folder's path ends in `/`

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def local_entries(folder: str, is_wanted: Callable[[str], bool] | None = None) -> Iterator[Entry]:
    """What is directly in a folder. Links are followed. A folder that does not exist has none."""
    try:
        entries = os.scandir(folder)
    except ValueError:  # no folder could have this name
        return
    except OSError as error:
        if error.errno in _MISSING:
            return
        raise
    with entries:
        for entry in entries:
            if is_wanted and not is_wanted(entry.path):
                continue
            try:
                status = entry.stat()
            except OSError as error:
                if error.errno in _MISSING:
                    continue  # a broken link, or a file that has just gone
                raise
            if stat.S_ISREG(status.st_mode):
                yield entry.path, status.st_size, status.st_mtime_ns
            elif stat.S_ISDIR(status.st_mode):
                yield f"{entry.path}/", 0, 0


def walk_local(folder: str, ancestors: tuple[object, ...] = ()) -> Iterator[Entry]:
    """Every file below a folder."""
    for entry in local_entries(folder):
        if entry[0][-1] != "/":
            yield entry
        elif _identity(entry[0]) not in (above := (*ancestors, _identity(folder))):
            yield from walk_local(entry[0], above)


@contextmanager
def listing_faults(folder: object) -> Iterator[None]:
    """A folder that cannot be listed must not pass for an empty one, or for a bad recording."""
    try:
        yield
    except OSError as error:
        where = str(error.filename or folder).rstrip("/")
        raise StorageError(f"cannot list {where}: {error.strerror}") from error


def _identity(folder: str) -> tuple[int, int] | None:
    """The same through any link, which shows a link that leads back up."""
    with suppress(FileNotFoundError):
        status = Path(folder).stat()
        return status.st_dev, status.st_ino
    return None
