"""Files that are either local or on S3, behind one small class."""

import errno
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pyarrow import fs

from jegal.errors import JegalError, StorageError, storage_fault
from jegal.outages import FIRST_CONTACT_SECONDS, is_under_way

_S3 = "s3://"


@cache
def _s3(attempts: int = 20, seconds: float | None = None) -> fs.FileSystem:
    """By default, a failed request is retried for a few minutes."""
    return fs.S3FileSystem(
        # Arrow finds the keys or the role by itself, but would ignore the endpoint and go to AWS.
        endpoint_override=_endpoint(),
        region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=attempts),
        connect_timeout=seconds,
        request_timeout=seconds,
    )


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _check_reachable(bucket: str) -> None:
    try:
        _s3(2, FIRST_CONTACT_SECONDS).get_file_info(bucket)
    except OSError as error:
        if storage_fault(error):  # access to the bucket may be denied, yet not to its files
            raise StorageError(
                f"S3 does not answer at {_endpoint() or 'AWS'}, so {_S3}{bucket} cannot be used: "
                "start it, or correct AWS_ENDPOINT_URL"
            ) from error


@dataclass(frozen=True, order=True)
class Location:
    """An absolute local path, or an `s3://` address."""

    address: str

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

    def __truediv__(self, other: str) -> "Location":
        """Like a path's `/`: an absolute `other` stands alone."""
        if other.startswith((_S3, "/")):
            return Location.of(other)
        return self._at(os.path.normpath(f"{self.path}/{other}"))

    def _at(self, path: str) -> "Location":
        return Location(path if self.is_local else _S3 + path)

    @property
    def is_local(self) -> bool:
        return not self.address.startswith(_S3)

    @property
    def filesystem(self) -> fs.FileSystem:
        filesystem = fs.LocalFileSystem() if self.is_local else _s3()
        if isinstance(filesystem, fs.S3FileSystem) and not is_under_way():
            _check_reachable(self.path.partition("/")[0])
        return filesystem

    @property
    def path(self) -> str:
        """The address as `filesystem` knows it."""
        return self.address.removeprefix(_S3)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> "Location":
        return self._at(str(PurePosixPath(self.path).parent))

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except (OSError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            return fs.FileInfo(self.path, fs.FileType.NotFound)  # no file could have this name

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def as_file(self) -> "Location":
        """This location, after checking that it is a file."""
        if not self.info().is_file:
            raise JegalError(f"{self} {'is a folder' if self.is_folder() else 'does not exist'}")
        return self

    def files(self) -> list["Location"]:
        """Every file below this folder, sorted."""
        selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return sorted(self._at(info.path) for info in found if info.is_file)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as path:
            path.write_bytes(content)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a local path to fill, which replaces this file if the block ends without an error.

        For a file that a user named, use `jegal.backups.writing_output`.
        """
        folder = Path(self.parent.path if self.is_local else tempfile.gettempdir())
        partial = folder / f".{uuid.uuid4().hex}.partial"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            yield partial
            if self.is_local:
                partial.replace(self.path)
            else:
                Location.of(partial).copy_to(self)
        except (JegalError, StorageError):
            raise
        except Exception as error:
            if fault := storage_fault(error):
                raise StorageError(f"cannot write {self}: {fault}") from error
            raise
        finally:
            with suppress(OSError):  # it was moved into place, or never created
                partial.unlink()

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        """This file as a local path with the same name, downloaded if need be."""
        if self.is_local:
            yield Path(self.path)
            return
        folder = _downloaded(self, self.info().mtime_ns)  # the cache may drop it meanwhile
        yield Path(folder.name, self.name)

    def copy_to(self, target: "Location") -> None:
        fs.copy_files(
            self.path,
            target.path,
            source_filesystem=self.filesystem,
            destination_filesystem=target.filesystem,
        )

    def move_to(self, target: "Location") -> None:
        if self.is_local:
            Path(target.parent.path).mkdir(parents=True, exist_ok=True)
        self.filesystem.move(self.path, target.path)

    def delete(self) -> None:
        """Remove this file or folder, if it exists."""
        if self.is_folder():
            self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)


@lru_cache(4)
def _downloaded(file: Location, _version: int) -> tempfile.TemporaryDirectory[str]:
    """The last few are kept, as a long recording is read again for each of its parts."""
    folder = tempfile.TemporaryDirectory()
    file.copy_to(Location.of(folder.name) / file.name)
    return folder


def real_path(file: Location) -> Path:
    """The path with links resolved, to tell whether two names are one file."""
    return Path(file.address).resolve()
