"""The model `released`: the authors' checkpoints, downloaded and converted once, in the cache."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from jegal.errors import JegalError
from jegal.hub import cache_folder
from jegal.models.provenance import RELEASED_TERMS
from jegal.registry.downloading import PARTIAL, download, failure_cause
from jegal.registry.store import without_password

log = logging.getLogger(__name__)

AUTHORS_URL = "https://www.robots.ox.ac.uk/~vgg/research/jegal/checkpoints"
_FILES = ("gestsync.pth", "jegal.pth")


def released_model() -> Path:
    """The model's folder, which appears whole or not at all."""
    url = _address(None)
    model = _folder(url) / "model"
    if not model.is_dir():  # a cache that is filled may be read-only
        with _alone_in(model.parent):
            if not model.is_dir():
                _convert(*_checkpoints(url), model)
    return model


def download_released(mirror: str | None = None) -> tuple[Path, Path]:
    """The paths of `gestsync.pth` and `jegal.pth` in the cache, downloading what is not there."""
    url = _address(mirror)
    with _alone_in(_folder(url)):
        return _checkpoints(url)


def _address(mirror: str | None) -> str:
    return (mirror or os.environ.get("JEGAL_RELEASED_URL") or AUTHORS_URL).rstrip("/")


def _folder(url: str) -> Path:
    """A mirror has its own, so that its files are never taken for the authors'."""
    own = "" if url == AUTHORS_URL else hashlib.sha256(url.encode()).hexdigest()[:12]
    return cache_folder().absolute() / "released" / own


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Wait for any other command that fills the folder, and clear what a killed one left."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        log.warning("Waiting for another command that is getting the released weights.")
        lock.acquire()
    except OSError as error:
        raise JegalError(
            f"the cache cannot be written ({error.strerror}: {error.filename}): set JEGAL_CACHE "
            "to another folder"
        ) from error
    try:
        for unfinished in folder.glob(f"{PARTIAL}*"):
            shutil.rmtree(unfinished)
        yield
    finally:
        lock.release()


def _checkpoints(url: str) -> tuple[Path, Path]:
    from jegal.models.released import read_checkpoint  # and so torch

    folder, shown = _folder(url), without_password(url)
    log.warning(RELEASED_TERMS)
    for name in _FILES:
        if (folder / name).is_file():
            continue
        log.warning("Downloading %s/%s", shown, name)
        try:
            download(f"{url}/{name}", folder / name, read_checkpoint)
        except (OSError, ValueError) as error:
            raise JegalError(
                f"could not download {name} ({failure_cause(error, 'checkpoint')}): fetch "
                f"{' and '.join(_FILES)} from {shown}/ by hand, put them in {folder} and run the "
                "command again"
            ) from error
    return folder / _FILES[0], folder / _FILES[1]


def _convert(gestsync: Path, jegal: Path, model: Path) -> None:
    from jegal.models.released import write_released

    log.warning("Converting the released weights into %s. This happens once.", model)
    with TemporaryDirectory(dir=model.parent, prefix=PARTIAL) as scratch:
        write_released(gestsync, jegal, Path(scratch, "model"))
        Path(scratch, "model").rename(model)
