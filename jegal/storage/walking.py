"""Listing a tree as a stream: each folder's subfolders in order, and then its own files."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator

Entry = tuple[str, int, int]  # a path, a size and a date; a folder's path ends in `/`


def local_entries(folder: str) -> list[Entry]:
    """What is directly in a folder, sorted as S3 sorts keys. Links are followed."""
    found = []
    try:
        entries = os.scandir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    with entries:
        for entry in entries:
            try:
                status = entry.stat()
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    continue  # a broken link, or a file that has just gone
                raise
            if stat.S_ISREG(status.st_mode):
                found.append((entry.path, status.st_size, status.st_mtime_ns))
            elif stat.S_ISDIR(status.st_mode):
                found.append((f"{entry.path}/", 0, 0))
    return sorted(found)


def walk_local(folder: str, ancestors: tuple[tuple[int, int], ...] = ()) -> Iterator[Entry]:
    if not (entries := local_entries(folder)):
        return
    status = os.stat(folder)  # noqa: PTH116
    if (identity := (status.st_dev, status.st_ino)) in ancestors:  # a link has led back up
        return
    for path, _, _ in entries:
        if path[-1] == "/":
            yield from walk_local(path, (*ancestors, identity))
    yield from (entry for entry in entries if entry[0][-1] != "/")


def by_folder(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Regroup sorted keys, among which a folder's files and its subfolders' are interleaved."""
    unfinished: list[tuple[str, list[Entry]]] = []
    for entry in entries:
        key = entry[0]
        if key[-1] == "/":
            continue
        folder = key[: key.rfind("/") + 1]
        if not unfinished or unfinished[-1][0] != folder:
            while unfinished and not folder.startswith(unfinished[-1][0]):
                yield from unfinished.pop()[1]
            if not unfinished or unfinished[-1][0] != folder:
                unfinished.append((folder, []))
        unfinished[-1][1].append(entry)
    while unfinished:
        yield from unfinished.pop()[1]
