"""Results that are kept in the workspace as they finish, so that a killed job resumes."""

import hashlib
import io
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

import jegal
from jegal.background import concurrently
from jegal.errors import JegalError, StorageError, one_line
from jegal.models.folder import BACKBONE, DESCRIPTION, WEIGHTS
from jegal.progress import counted
from jegal.storage import Location, delete_files

log = logging.getLogger(__name__)

Arrays = Mapping[str, np.ndarray]

_AT_ONCE = 16


def key_of(*facts: object) -> str:
    """Search indexes store these keys, so the formula cannot change."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def encode(arrays: Arrays) -> bytes:
    np.savez(content := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return content.getvalue()


def decode(content: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


class KeptResults:
    """One model's, in `embeddings/`. Another model, or another release, has a folder of its own."""

    def __init__(self, workspace: Location, model: Path) -> None:
        files = [model / name for name in (DESCRIPTION, WEIGHTS, BACKBONE)]
        files += sorted(Path(jegal.__file__).parent.rglob("*.py"))
        digests = []
        for path in filter(Path.exists, files):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        self._folder = workspace / f"embeddings/{key_of(*digests)}"
        self._writers, self._room = ThreadPoolExecutor(_AT_ONCE), threading.Semaphore(_AT_ONCE)
        self._problem: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writers.shutdown()
        if self._problem:
            log.warning("Not every result could be kept for a rerun: %s", self._problem)

    def load(self, keys: Sequence[str]) -> Iterator[tuple[int, Arrays]]:
        """Each of `keys` that is kept: its index and its arrays."""
        present = set(self._folder.children())
        found = [index for index, key in enumerate(keys) if self._file(key) in present]
        for first in counted(
            range(0, len(found), _AT_ONCE), "Resuming", -(-len(found) // _AT_ONCE)
        ):
            batch = found[first : first + _AT_ONCE]
            read = concurrently(self._read, [keys[index] for index in batch])
            yield from (
                (i, arrays) for i, arrays in zip(batch, read, strict=True) if arrays is not None
            )

    def save(self, key: str, arrays: Arrays) -> None:
        """In the background. If the workspace cannot be written, the job goes on without it."""
        if not self._problem:
            self._room.acquire()
            self._writers.submit(self._write, key, encode(arrays))

    def discard(self, keys: Sequence[str]) -> None:
        self._writers.shutdown()
        if not self._problem:
            delete_files(map(self._file, keys))

    def _file(self, key: str) -> Location:
        return self._folder / f"{key}.npz"

    def _read(self, key: str) -> Arrays | None:
        try:
            return decode(self._file(key).read_bytes())
        except (OSError, ValueError, EOFError, BadZipFile):  # gone or damaged, so it is made again
            return None

    def _write(self, key: str, content: bytes) -> None:
        try:
            self._file(key).write_bytes(content)
        except (OSError, JegalError, StorageError) as error:
            self._problem = one_line(error)
        finally:
            self._room.release()
