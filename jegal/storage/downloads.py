"""Local copies of S3 objects: those used last, and those fetched ahead of their use."""

import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jegal.errors import as_storage_errors
from jegal.storage import s3
from jegal.storage.s3 import Version

_THREADS = 32
_RECENT_FILES = 4  # a long recording is read again for each of its parts


class Download:
    """A local copy with the object's name. It is deleted when nothing refers to it any more."""

    def __init__(self, path: str, before_body: Callable[[Version], None] | None = None) -> None:
        bucket, _, key = path.partition("/")
        with as_storage_errors("download", f"s3://{path}"):
            folder = tempfile.mkdtemp()
            weakref.finalize(self, _remove, folder, os.getpid())
            self.path = Path(folder, key.rpartition("/")[2])
            self.version = s3.bucket(bucket).download(key, self.path, before_body)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


_recent: dict[str, Download] = {}
_read_aheads: list["ReadAhead"] = []
os.register_at_fork(after_in_child=_recent.clear)
os.register_at_fork(after_in_child=_read_aheads.clear)  # their threads stay in the parent


def download(path: str, listed: tuple[int, int] | None) -> Download:
    """`listed` is the object's size and date, if they are known."""
    copy = prefetched_copy(path) or _still_current(path, listed) or Download(path)
    _recent.pop(path, None)
    _recent[path] = copy
    for oldest in list(_recent)[:-_RECENT_FILES]:
        _recent.pop(oldest, None)
    return copy


def _still_current(path: str, listed: tuple[int, int] | None) -> Download | None:
    if not (copy := _recent.get(path)):
        return None
    if listed:
        return copy if copy.version[:2] == listed else None
    bucket, _, key = path.partition("/")
    return copy if s3.bucket(bucket).head(key) == copy.version else None


def prefetched_copy(path: str) -> Download | None:
    return next(filter(None, (ahead.copy(path) for ahead in list(_read_aheads))), None)


def prefetched_version(path: str) -> Version | None:
    """It raises FileNotFoundError if the object was found to be missing."""
    return next(filter(None, (ahead.version(path) for ahead in list(_read_aheads))), None)


def forget(path: str) -> None:
    """Call this when an object is written or deleted."""
    _recent.pop(path, None)
    for ahead in list(_read_aheads):
        ahead.forget(path)


@contextmanager
def reading_ahead(files: Mapping[str, tuple[int, int] | None], max_bytes: int) -> Iterator[None]:
    ahead = ReadAhead(files, max_bytes)
    _read_aheads.append(ahead)
    try:
        yield
    finally:
        _read_aheads.remove(ahead)
        ahead.close()


@dataclass
class _Fetch:
    path: str
    listed: tuple[int, int] | None
    started: bool = False
    wanted: bool = False
    reserved: int | None = None  # the bytes that count as read ahead
    version: Version | None = None
    result: Download | Exception | None = None


class _Closed(Exception):
    pass


class ReadAhead:
    """Downloads objects in order. Unused copies take at most `max_bytes`, and so do used ones."""

    def __init__(self, files: Mapping[str, tuple[int, int] | None], max_bytes: int) -> None:
        self._fetches = {path: _Fetch(path, listed) for path, listed in files.items()}
        self._queue = deque(self._fetches.values())
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._unused_bytes = self._used_bytes = self._threads_waiting = 0
        self._used: dict[str, int] = {}  # sizes, with the latest use last
        self._closed = False
        for _ in range(min(_THREADS, len(files))):
            threading.Thread(target=self._work, daemon=True).start()

    def copy(self, path: str) -> Download | None:
        with self._changed:
            if not (fetch := self._fetches.get(path)):
                return None
            ours, fetch.started, fetch.wanted = not fetch.started, True, True
            self._release(fetch)
        if ours:
            self._fetch(fetch)
        with self._changed:
            self._changed.wait_for(lambda: fetch.result or self._closed)
            if isinstance(fetch.result, Exception):
                raise fetch.result
            if fetch.result:
                self._mark_used(path, fetch.result.version.size)
            return fetch.result

    def version(self, path: str) -> Version | None:
        with self._changed:
            if not (fetch := self._fetches.get(path)):
                return None
            self._changed.wait_for(
                lambda: (
                    (fetch.version or fetch.result or self._closed)
                    or (self._threads_waiting and (fetch.listed or not fetch.started))
                )
            )
            if isinstance(fetch.result, Exception):
                raise fetch.result
            return fetch.version

    def forget(self, path: str) -> None:
        with self._changed:
            self._fetches.pop(path, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._queue.clear()
            self._fetches.clear()
            self._changed.notify_all()

    def _work(self) -> None:
        while fetch := self._next():
            self._fetch(fetch)

    def _next(self) -> _Fetch | None:
        with self._changed:
            while self._queue:
                if not (fetch := self._queue.popleft()).started:
                    fetch.started = True
                    return fetch
        return None

    def _fetch(self, fetch: _Fetch) -> None:
        def before_body(version: Version) -> None:
            fetch.version = version
            self._reserve(fetch, version.size)

        result: Download | Exception
        try:
            if fetch.listed:
                self._reserve(fetch, fetch.listed[0])
            result = _still_current(fetch.path, fetch.listed) or Download(fetch.path, before_body)
            fetch.version = result.version
        except Exception as error:  # it is raised where the file is used
            result = error
        with self._changed:
            fetch.result = result
            if isinstance(result, Exception):
                self._release(fetch)
            self._changed.notify_all()

    def _reserve(self, fetch: _Fetch, size: int) -> None:
        """Wait until there is room for this object, or until it is needed."""

        def may_go() -> bool:
            fits = self._unused_bytes + size <= self._max_bytes
            return fits or fetch.wanted or fetch.reserved is not None or self._closed

        with self._changed:
            if not may_go():
                self._threads_waiting += 1
                self._changed.notify_all()
                self._changed.wait_for(may_go)
                self._threads_waiting -= 1
            if self._closed:
                raise _Closed
            if fetch.reserved is None and not fetch.wanted:
                fetch.reserved = size
                self._unused_bytes += size

    def _release(self, fetch: _Fetch) -> None:
        self._unused_bytes -= fetch.reserved or 0
        fetch.reserved = 0
        self._changed.notify_all()

    def _mark_used(self, path: str, size: int) -> None:
        self._used_bytes += size - self._used.pop(path, 0)
        self._used[path] = size
        while self._used_bytes > self._max_bytes and len(self._used) > _RECENT_FILES:
            oldest = next(iter(self._used))
            self._used_bytes -= self._used.pop(oldest)
            self._fetches.pop(oldest, None)
