"""Tracks from S3, kept on a node's disk for as long as any process there trains."""

import fcntl
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jegal.errors import JegalError, as_storage_errors

_LEDGER = "bytes"  # how many have been reserved
_SHARE_OF_FREE_SPACE = 0.5


@dataclass
class DiskCache:
    """Nothing is evicted: each epoch is shuffled anew, so one track is as useful as another."""

    folder: Path
    limit_bytes: int
    has_room: bool = True  # until this process finds that something does not fit

    def read(self, key: str, offset: int, length: int) -> bytes | None:
        try:
            descriptor = os.open(self._path(key), os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            return os.pread(descriptor, length, offset)
        finally:
            os.close(descriptor)

    def reserve(self, size: int) -> bool:
        """Whether `size` more bytes fit. They then count against the limit."""
        self.has_room = self.has_room and self._count(size)
        return self.has_room

    def write(self, key: str, content: bytes) -> None:
        """Store what was reserved. It appears whole or not at all."""
        partial = self.folder / uuid.uuid4().hex
        try:
            partial.write_bytes(content)
            os.link(partial, self._path(key))
        except OSError:  # the disk is full, or another reader was quicker
            self._count(-len(content))
        finally:
            partial.unlink(missing_ok=True)

    def _count(self, size: int) -> bool:
        try:
            with (self.folder / _LEDGER).open("r+b", buffering=0) as ledger:
                fcntl.flock(ledger, fcntl.LOCK_EX)
                total = int.from_bytes(ledger.read()) + size
                if fits := size < 0 or total <= self.limit_bytes:
                    os.pwrite(ledger.fileno(), max(0, total).to_bytes(8), 0)
                return fits
        except OSError:  # a full or cleaned disk only makes reading slower
            return False

    def _path(self, key: str) -> str:
        digest = hashlib.blake2b(key.encode(), digest_size=16)
        return f"{self.folder}/{digest.hexdigest()}"


@contextmanager
def shared_cache(limit_bytes: int) -> Iterator[DiskCache]:
    """The last process to leave empties it. After a kill, so does the next one to come."""
    root = Path(tempfile.gettempdir(), f"jegal-tracks-{os.getuid()}")
    folder = root / "entries"
    with as_storage_errors("write", root):
        root.mkdir(mode=0o700, exist_ok=True)
        if root.lstat().st_uid != os.getuid():
            raise JegalError(f"{root} is another user's: set TMPDIR, or training.cache_gib=0")
        users = (root / "users").open("a")

    def empty_if_alone() -> None:
        with suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)

    with users:
        empty_if_alone()
        fcntl.flock(users, fcntl.LOCK_SH)
        try:
            with as_storage_errors("write", folder):
                folder.mkdir(exist_ok=True)
                (folder / _LEDGER).touch()
            room = int(shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE)
            yield DiskCache(folder, min(limit_bytes, room))
        finally:
            empty_if_alone()
            fcntl.flock(users, fcntl.LOCK_UN)  # a forked process may still hold the file open
