"""The address of a file or folder, and what can be done with it."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import cast

import pyarrow as pa
from pyarrow import fs

from jegal.errors import JegalError, StorageError, as_storage_errors, is_from_ffmpeg
from jegal.storage import downloads, ranges, s3, walking

_S3 = "s3://"
_LOCAL = fs.LocalFileSystem()


@dataclass(frozen=True, order=True, slots=True)
class Location:
    """An absolute local path, or an `s3://` address.

    A fault of the disk or of S3 is a StorageError, which is not an OSError. A missing file is a
    FileNotFoundError.
    """

    address: str
    # A file's size and `mtime_ns`, if it came from a listing. `info` then asks nothing.
    listed: tuple[int, int] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, address: str | Path) -> "Location":
        text = str(address)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if re.match(r"\w+://", text):
            raise JegalError(f"{text} cannot be used: give a local path or an s3:// address")
        # Links are not resolved, and ~name stays as it is if there is no such user.
        return cls(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111

    def __str__(self) -> str:
        return self.address

    def __reduce__(self) -> tuple[type, tuple[str, tuple[int, int] | None]]:
        return Location, (self.address, self.listed)

    def __truediv__(self, other: str) -> "Location":
        """Like a path's `/`: an absolute `other` stands alone."""
        if other.startswith((_S3, "/")):
            return Location.of(other)
        return self._at(os.path.normpath(f"{self.path.rstrip('/')}/{other}"))

    def _at(self, path: str) -> "Location":
        return Location(path if self.is_local else _S3 + path)

    @property
    def is_local(self) -> bool:
        return not self.address.startswith(_S3)

    @property
    def path(self) -> str:
        """The address as `filesystem` knows it."""
        return self.address.removeprefix(_S3)

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        """The root of the disk is its own parent, and so is a bucket."""
        folder = self.address.rpartition("/")[0]
        return self if folder == "s3:/" else Location(folder or "/")

    @property
    def filesystem(self) -> fs.FileSystem:
        """For a library that wants one of Arrow's."""
        from jegal.storage.arrow import S3Handler

        return _LOCAL if self.is_local else fs.PyFileSystem(S3Handler())

    def in_bucket(self) -> tuple[s3.Bucket, str]:
        """The bucket and the key of an S3 address."""
        bucket, _, key = self.path.partition("/")
        return s3.bucket(bucket), key

    def info(self) -> fs.FileInfo:
        if self.listed:
            return self._file_info(*self.listed)
        if not self.is_local:
            return self._s3_info()
        try:
            with as_storage_errors("read", self):
                return _LOCAL.get_file_info(self.address)
        except (OSError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            return fs.FileInfo(self.path, fs.FileType.NotFound)  # no file could have this name

    def _file_info(self, size: int, mtime_ns: int) -> fs.FileInfo:
        return fs.FileInfo(self.path, fs.FileType.File, size=size, mtime_ns=mtime_ns)

    def _s3_info(self) -> fs.FileInfo:
        bucket, key = self.in_bucket()
        with suppress(FileNotFoundError):
            if key and (version := downloads.prefetched_version(self.path) or bucket.head(key)):
                return self._file_info(version.size, version.mtime_ns)
        found = any(bucket.listing(self._prefix, page=1)) or (not key and bucket.exists())
        return fs.FileInfo(self.path, fs.FileType.Directory if found else fs.FileType.NotFound)

    @property
    def _prefix(self) -> str:
        """What the keys in this S3 folder start with."""
        return f"{self.path}/".partition("/")[2]

    def exists(self) -> bool:
        return bool(self.listed) or self.info().type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return not self.listed and self.info().type == fs.FileType.Directory

    def as_file(self) -> "Location":
        """This location, after checking that it is a file."""
        if not self.listed and not (info := self.info()).is_file:
            missing = info.type != fs.FileType.Directory
            raise JegalError(f"{self} {'does not exist' if missing else 'is a folder'}")
        return self

    def walk(self) -> Iterator["Location"]:
        """Every file below this folder, as a stream in no order. A missing folder has none."""
        if self.is_local:
            root, entries = "", walking.walk_local(self.address)
        else:
            bucket, _ = self.in_bucket()
            root, entries = f"{_S3}{bucket.name}/", bucket.listing(self._prefix)
        with walking.listing_faults(self):
            for path, size, mtime_ns in entries:
                if path[-1] != "/":
                    yield Location(root + path, (size, mtime_ns))

    def files(self) -> list["Location"]:
        """Every file below this folder, sorted."""
        return sorted(self.walk(), key=attrgetter("address"))

    def children(self) -> list["Location"]:
        """What is directly in this folder, sorted. The files are those that are `listed`."""
        if self.is_local:
            with as_storage_errors("list", self):
                root, entries = "", list(walking.local_entries(self.address))
        else:
            bucket, _ = self.in_bucket()
            root, found = f"{_S3}{bucket.name}/", bucket.listing(self._prefix, recursive=False)
            entries = [entry for entry in found if entry[0] != self._prefix]
        children = (
            Location(root + path[:-1]) if path[-1] == "/" else Location(root + path, (size, date))
            for path, size, date in entries
        )
        return sorted(children, key=attrgetter("address"))

    def open(self) -> pa.NativeFile:
        with as_storage_errors("read", self):
            if self.is_local:
                return _LOCAL.open_input_file(self.address)
            if copy := downloads.prefetched_copy(self.path):
                return _LOCAL.open_input_file(str(copy.path))
            return ranges.open_object(*self.in_bucket())

    def read_bytes(self) -> bytes:
        with as_storage_errors("read", self):
            if self.is_local:
                with self.open() as file:
                    return file.read()
            if copy := downloads.prefetched_copy(self.path):
                return copy.path.read_bytes()
            bucket, key = self.in_bucket()
            return bucket.get(key)[0]

    def read_ranges(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes at each (offset, length). A range that passes the file's end comes back short.

        On S3, ranges that lie close together share one request.
        """
        if not self.is_local:
            return ranges.read_ranges(*self.in_bucket(), spans)
        try:
            descriptor = os.open(self.address, os.O_RDONLY)
            try:
                return [_read_at(descriptor, offset, length) for offset, length in spans]
            finally:
                os.close(descriptor)
        except OSError:
            with as_storage_errors("read", self):  # entered late, as it costs more than a read
                raise

    def write_bytes(self, content: bytes) -> None:
        if self.is_local or len(content) > s3.PART_BYTES:
            with self.writing() as path:
                path.write_bytes(content)
            return
        bucket, key = self.in_bucket()
        bucket.put(key, bytes(content))
        self._forget()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty local file, which replaces this one if the block ends without an error.

        For a file that a user named, use `jegal.backups.writing_output`.
        """
        folder = Path(self.parent.path if self.is_local else tempfile.gettempdir())
        partial = folder / f".{uuid.uuid4().hex}.partial"
        try:
            with as_storage_errors("write", self):
                _create(partial)
                yield partial
                if self.is_local:
                    partial.replace(self.path)
                else:
                    Location(str(partial)).copy_to(self)
                self._forget()
        finally:
            with suppress(OSError):  # it was moved into place, or never created
                partial.unlink()

    def _forget(self) -> None:
        """Drop what is remembered of a file that has changed."""
        object.__setattr__(self, "listed", None)
        if not self.is_local:
            downloads.forget(self.path)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        """This file as a local path with the same name, downloaded if need be.

        A fault of the disk leaves the block as a StorageError, even if a reader blamed the file.
        """
        # A download lasts as long as this reference.
        copy = None if self.is_local else downloads.download(self.path, self.listed)
        path = copy.path if copy else Path(self.path)
        with as_storage_errors("work on", self):
            try:
                yield path
            except Exception as error:
                if is_from_ffmpeg(error.__cause__ or error):  # it takes a bad disk for damage
                    _read_through(path)
                raise

    def copy_to(self, target: "Location") -> None:
        """Copy this file. A local target's folder must exist."""
        with as_storage_errors("write", target):
            if not target.is_local:
                bucket, key = target.in_bucket()
                with self.local_copy() as path:
                    bucket.upload(key, path)
            elif self.is_local:
                shutil.copyfile(self.path, target.path)
            else:
                bucket, key = self.in_bucket()
                bucket.download(key, Path(target.path))
        target._forget()

    def move_to(self, target: "Location") -> None:
        """Move this file within its disk or its store."""
        if self.is_local:
            with as_storage_errors("write", target):
                Path(target.parent.path).mkdir(parents=True, exist_ok=True)
                Path(self.path).replace(target.path)
            self._forget()
            target._forget()
        else:
            self.copy_to(target)
            delete_files([self])

    def delete(self) -> None:
        """Remove this file or folder, if it exists."""
        if self.is_folder():
            if self.is_local:
                with as_storage_errors("delete", self):
                    _LOCAL.delete_dir(self.path)
            else:
                bucket, _ = self.in_bucket()
                bucket.delete([key for key, _, _ in bucket.listing(self._prefix)])
        elif not self.is_local or self.exists():
            delete_files([self])


def _create(path: Path) -> None:
    """A refusal is told here, as it could later pass for that of a recording that is being read."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except PermissionError as error:
        raise StorageError(f"cannot write in {path.parent}: permission is denied") from error


def _read_through(path: Path) -> None:
    if path.is_file():
        with suppress(PermissionError), path.open("rb") as file:
            while file.read(1 << 23):
                pass


def _read_at(descriptor: int, offset: int, length: int) -> bytes:
    """The result is writable, so that torch can take an array of it without a copy."""
    content = bytearray(length)
    del content[os.preadv(descriptor, [content], offset) :]
    return cast(bytes, content)


def delete_files(files: Iterable[Location]) -> None:
    """Remove those of these files that exist. On S3, one request removes a thousand."""
    keys = defaultdict(list)
    for file in files:
        file._forget()
        if file.is_local:
            with as_storage_errors("delete", file):
                Path(file.path).unlink(missing_ok=True)
        else:
            bucket, key = file.in_bucket()
            keys[bucket].append(key)
    for bucket, its_keys in keys.items():
        bucket.delete(its_keys)


def prefetched(
    files: Iterable[Location], max_bytes: int = 512 << 20
) -> AbstractContextManager[None]:
    """Within the block, those of `files` that are on S3 are fetched at once, with one GET each.

    Give them in the order of their use. Copies that are not yet used take at most `max_bytes` on
    disk. Used ones are dropped, oldest first, once they take as much. An error, such as that a
    file is missing, is raised where that file is used.
    """
    remote = {file.path: file.listed for file in files if not file.is_local}
    return downloads.reading_ahead(remote, max_bytes)


def real_path(file: Location) -> Path:
    """The path with links resolved, to tell whether two names are one file."""
    return Path(file.address).resolve()
