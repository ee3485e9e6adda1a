"""Which files a pyfunc model may read. A server's callers must not read its host's files."""

import os
import re
import threading
import traceback
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jegal.errors import JegalError
from jegal.storage import Location

FOLDERS_VARIABLE = "JEGAL_SERVED_FOLDERS"
# A server that answers in its main thread does so from inside one of these.
_SERVER_MODULES = ("mlflow.pyfunc.scoring_server", "asyncio", "socketserver", "gunicorn", "twisted")


def is_served() -> bool:
    """True unless the call comes straight from the user's own script or notebook cell."""
    if threading.current_thread() is not threading.main_thread():
        return True
    for frame, _ in traceback.walk_stack(None):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_SERVER_MODULES):
            return True
        if module == "__main__" and frame.f_code.co_name == "<module>":
            return False
    return True


def readable_file(column: str, address: str | Path) -> Location:
    """Refuse a file outside the owner's folders, in the same words whether or not it exists."""
    named = os.environ.get(FOLDERS_VARIABLE)
    if named is None and not is_served():
        return Location.of(address)
    folders = [Location.of(folder) for folder in re.split(r":(?!//)", named or "") if folder]
    with suppress(OSError, ValueError):
        if _is_readable(file := Location.of(address), folders):
            return file
    raise JegalError(
        f"`{column}` names a file that this model may not read: send the content itself, or "
        f"name a file in a folder that the model's owner has listed in {FOLDERS_VARIABLE}"
    )


def _is_readable(file: Location, folders: Sequence[Location]) -> bool:
    if not file.is_local:  # some S3 servers resolve `..`
        inside = any(file.address.startswith(f"{folder}/") for folder in folders)
        return inside and ".." not in file.address.split("/")
    roots = [os.path.realpath(folder.path) for folder in folders if folder.is_local]
    return all(
        any(map(Path(os.path.realpath(path)).is_relative_to, roots))
        for path in _paths_opened(Path(file.path))
    )


def _paths_opened(file: Path) -> Iterator[Path]:
    """All that reading a recording may open. A folder is listed only once it has been allowed."""
    yield file.parent
    yield file
    if file.exists():
        yield from (beside for beside in file.parent.iterdir() if _may_be_sidecar(beside, file))
    if file.is_dir():  # of OpenPose frames
        yield from file.rglob("*")


def _may_be_sidecar(beside: Path, file: Path) -> bool:
    """talk.wav and talk.en.vtt may go with talk.mp4, talk.a.npy or talk_keypoints."""
    first, name = (unicodedata.normalize("NFC", each.name).casefold() for each in (beside, file))
    first = first.partition(".")[0]
    return name.startswith(first) and not name[len(first) :][:1].isalnum()
