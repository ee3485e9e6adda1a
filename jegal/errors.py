"""The exceptions that users are meant to see, and others put in one line."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# Libraries wrap these in exceptions of their own, and keep only the words.
_STORAGE_FAULTS = {
    r"No space left on device|disk is full|^\d+ requested and \d+ written": "the disk is full",
    "Disk quota exceeded": "the disk quota is used up",
    "Read-only file system": "the file system is read-only",
    "Stale file handle": "the network file system has lost the file",
    "Transport endpoint is not connected": "the file system is no longer mounted",
    "Input/output error": "the disk reports an input/output error",
}

HOW_TO_GET_A_MODEL = (
    "MODEL is `released` for the authors' weights, hf://OWNER/NAME for a shared model, or the "
    "folder or models:/ URI of one that `jegal train` or `jegal demo` made"
)
NO_SOURCE = "name a video, keypoints, a folder or a manifest after the model. " + HOW_TO_GET_A_MODEL


class JegalError(ValueError):
    """A mistake that the user can correct. Its message is one line that names the cause."""


class TransientError(JegalError):
    """Workers kept dying, or a server went away. It is no mistake, so a job is tried again."""


class StorageError(Exception):
    """A fault of a disk or a bucket. It is no recording's fault, so it ends a whole batch.

    It is not an OSError, so code that lets a missing or unreadable file go cannot swallow it.
    """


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


def storage_fault(error: BaseException) -> str | None:
    """What is wrong with the storage, if that is what `error` or its cause is about."""
    if isinstance(error, StorageError):
        return str(error)
    if not isinstance(error, JegalError):  # whose message may quote a user's own words
        text = str(error)
        if is_from_ffmpeg(error):  # which says this of some damaged files too
            text = text.replace("Input/output error", "")
        for words, fault in _STORAGE_FAULTS.items():
            if re.search(words, text):
                return fault
    return storage_fault(error.__cause__) if error.__cause__ else None


def is_from_ffmpeg(error: BaseException) -> bool:
    return type(error).__module__ == "av.error"


@contextmanager
def as_storage_errors(verb: str, file: object) -> Iterator[None]:
    """Within the block, a fault of the disk becomes a StorageError that names the file."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        if fault := storage_fault(error):
            raise StorageError(f"cannot {verb} {file}: {fault}") from error
        raise
