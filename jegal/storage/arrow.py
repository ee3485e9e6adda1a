"""S3 as one of Arrow's file systems, for Ray Train's checkpoints.

Arrow's own S3FileSystem loses its retries when it is pickled, and can deadlock a process that exits
under a web-identity role (apache/arrow issue 50188). This one has no state.

Never upload with `pyarrow.fs.copy_files`, on any file system: it drops an error in closing a file,
which is when the upload happens. Use `jegal.workspace.copy_folder`.
"""

import io
import tempfile
from typing import Any

import pyarrow as pa
from pyarrow import fs

from jegal.storage.location import Location, delete_files


def _at(path: str) -> Location:
    return Location.of(f"s3://{path}")


class S3Handler(fs.FileSystemHandler):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, S3Handler)

    def get_type_name(self) -> str:
        return "s3"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [_at(path).info() for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        root = _at(selector.base_dir)
        found = set(root.walk() if selector.recursive else root.children())
        if not (found or selector.allow_not_found or root.is_folder()):
            raise FileNotFoundError(str(root))
        for member in list(found):
            while (member := member.parent) != root and member not in found:
                found.add(member)
        return [
            member.info() if member.listed else fs.FileInfo(member.path, fs.FileType.Directory)
            for member in sorted(found)
        ]

    def create_dir(self, path: str, recursive: bool) -> None:
        """A folder exists on S3 as soon as a file is in it."""

    def delete_dir(self, path: str) -> None:
        _at(path).delete()

    def delete_dir_contents(self, path: str, missing_dir_ok: bool = False) -> None:
        _at(path).delete()

    def delete_root_dir_contents(self) -> None:
        raise io.UnsupportedOperation("all buckets cannot be deleted")

    def delete_file(self, path: str) -> None:
        delete_files([_at(path)])

    def move(self, source: str, target: str) -> None:
        _at(source).move_to(_at(target))

    def copy_file(self, source: str, target: str) -> None:
        _at(source).copy_to(_at(target))

    def open_input_file(self, path: str) -> pa.NativeFile:
        return _at(path).open()

    def open_input_stream(self, path: str) -> pa.NativeFile:
        with _at(path).local_copy() as copy:  # an open file outlives its name
            return pa.OSFile(str(copy))

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        return pa.PythonFile(_Upload(_at(path)), mode="w")

    def open_append_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        raise io.UnsupportedOperation("S3 cannot append to a file")


class _Upload:
    """A file that is uploaded when it is closed, and never if it is only dropped."""

    def __init__(self, target: Location) -> None:
        self._target = target
        self._file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.write, self.flush = self._file.write, self._file.flush

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        if not self.closed:
            with self._file:
                self.flush()
                Location(self._file.name).copy_to(self._target)
