"""The one exception that users are meant to see, and others put in one line."""

import logging
import re

log = logging.getLogger(__name__)

# Libraries wrap these in exceptions of their own, and keep only the words.
_STORAGE_FAULTS = {
    r"No space left on device|disk is full|^\d+ requested and \d+ written": "the disk is full",
    "Disk quota exceeded": "the disk quota is used up",
    "Read-only file system": "the file system is read-only",
    "AWS Error NETWORK_CONNECTION": "S3 cannot be reached",
}


class JegalError(ValueError):
    """A mistake that the user can correct. Its message is one line that names the cause."""


class StorageError(OSError):
    """The same for a disk or a bucket. It is no recording's fault, so it ends a whole batch."""


def one_line(error: Exception) -> str:
    text = " ".join(str(error).split())
    ours = isinstance(error, JegalError | StorageError)
    return text if ours else f"{type(error).__name__}: {text[:300]}"


def rejection(row: dict[str, str]) -> str:
    """A rejected recording's `video` and `reason` in one line, which names it only once."""
    video, reason = row["video"], row["reason"]
    if reason.startswith(f"{video} "):
        return reason
    return f"{video}: {reason.removeprefix(video.split('/')[-1] + ': ')}"


def warn_rejected(*rows: dict[str, str]) -> None:
    for row in rows:
        log.warning("Rejected %s", rejection(row))


def storage_fault(error: Exception) -> str | None:
    """What is wrong with the storage, if that is what `error` is about."""
    if isinstance(error, StorageError):
        return str(error)
    found = (fault for words, fault in _STORAGE_FAULTS.items() if re.search(words, str(error)))
    return next(found, None)
