"""The one way to write a file that a user named. What a person made there is kept as a copy.

A digest of each output is recorded, so that jegal's own unchanged files are replaced without a
copy. Where there is no record, as on another machine, the copy is kept.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from jegal.errors import JegalError, StorageError
from jegal.storage import Location, real_path

log = logging.getLogger(__name__)

_MAX_NAME_BYTES = 240  # file systems allow 255, and a copy's name is longer


def write_output(out: Location, content: bytes, copy_of: Location | None = None) -> None:
    with writing_output(out, copy_of) as path:
        path.write_bytes(content)


@contextmanager
def writing_output(out: Location, copy_of: Location | None = None) -> Iterator[Path]:
    """Like `Location.writing`, but a person's file at `out` is kept as NAME.1.bak, and so on.

    `copy_of` is a person's file whose content the output includes. Such an output may become the
    only copy, so only a later output of the same file replaces it without a backup.
    """
    if out.is_folder():
        raise JegalError(f"{out} is a folder")
    origin, backup = _version(copy_of), None
    try:
        with out.writing() as path:
            yield path
            digest = _digest(Location.of(path))
            if out.exists() and not _is_replaceable(out, digest, origin):
                backup = _set_aside(out)
    except BaseException:
        if backup and backup.is_local and not os.path.lexists(out.path):
            backup.move_to(out)
            backup = None
        raise
    finally:
        if backup:
            log.warning("%s existed, so the earlier file is kept as %s.", out.name, backup)
    with suppress(OSError):  # without a record, the next run only keeps one more copy
        _record(out).parent.mkdir(parents=True, exist_ok=True)
        _record(out).write_text(f"{digest} {origin}")


def backup_of(file: Location, number: int = 1) -> Location:
    """Where an earlier file of this name is kept. No reader takes a .bak file for an input."""
    name = os.fsencode(file.name)[:_MAX_NAME_BYTES].decode(errors="ignore")
    return file.parent / f"{name}.{number}.bak"


def _is_replaceable(out: Location, new_digest: str, origin: str) -> bool:
    recorded, recorded_origin = _read_record(out)
    if recorded_origin in ("", origin) and _has_digest(out, recorded):
        return True
    return _has_digest(out, new_digest)


def _set_aside(out: Location) -> Location:
    backup = next(filter(_claim, (backup_of(out, number) for number in count(1))))
    try:
        if out.is_local:
            Path(out.path).replace(backup.path)  # a link stays a link; its target is not touched
        else:
            out.copy_to(backup)
    except (OSError, StorageError):
        backup.delete()
        raise
    return backup


def _claim(backup: Location) -> bool:
    """Locally the name is reserved at once, so that two commands never take the same one."""
    if not backup.is_local:
        return not backup.exists()
    try:
        Path(backup.path).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _digest(file: Location) -> str:
    """Its size comes first, so that most differences are found without reading the file."""
    with file.open() as content:
        digest = hashlib.sha256()
        while block := content.read(1 << 23):
            digest.update(block)
        return f"{content.size()}-{digest.hexdigest()}"


def _has_digest(file: Location, digest: str) -> bool:
    try:
        return digest.startswith(f"{file.info().size}-") and _digest(file) == digest
    except OSError:
        return False


def _version(file: Location | None) -> str:
    if file is None:
        return ""
    info = file.info()
    return _hashed(f"{file} {info.size} {info.mtime_ns}")


def _record(out: Location) -> Path:
    """Records are kept apart from the outputs, and hold no names."""
    state = os.environ.get("XDG_STATE_HOME") or Location.of("~/.local/state").path
    address = real_path(out.parent) / out.name if out.is_local else out
    return Path(state, "jegal", "outputs", _hashed(str(address)))


def _read_record(out: Location) -> tuple[str, str]:
    """The digest of what was last written to `out`, and the version of its `copy_of`."""
    try:
        digest, _, origin = _record(out).read_text(errors="replace").partition(" ")
    except OSError:
        return "", ""
    return digest, origin


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
