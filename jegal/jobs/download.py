"""Downloads the authors' released checkpoints, once, and benchmark lists."""

import hashlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import pooch

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.reading import read_list
from jegal.hub import cache_folder
from jegal.models.released import read_checkpoint
from jegal.registry.store import without_password
from jegal.storage import Location

RELEASED_URL = "https://www.robots.ox.ac.uk/~vgg/research/jegal/checkpoints/"
_TIMEOUT_SECONDS = 30  # of silence, not for the whole file


def download_released(base_url: str = RELEASED_URL) -> tuple[Path, Path]:
    """The paths of `gestsync.pth` and `jegal.pth` in the cache, downloading what is not there."""
    base_url = base_url.rstrip("/")
    # A folder for each address, so that one host's files are never taken for another's.
    folder = cache_folder() / "released" / hashlib.sha256(base_url.encode()).hexdigest()[:12]
    gestsync, jegal = folder / "gestsync.pth", folder / "jegal.pth"
    for path in (gestsync, jegal):
        try:
            if not path.is_file():
                _download(f"{base_url}/{path.name}", path, read_checkpoint)
        except (OSError, ValueError) as error:
            cause = _cause(error, "checkpoint")
            raise JegalError(
                f"could not download {path.name} ({cause}): fetch {gestsync.name} and "
                f"{jegal.name} from {without_password(base_url)}/ by hand, then run "
                "`jegal import-released --gestsync FILE --jegal FILE`"
            ) from error
    return gestsync, jegal


def download_list(url: str, folder: Location) -> Location:
    """The list at `url`, kept in `folder` under its own name, unless another has that name."""
    target = folder / f"{PurePosixPath(urlsplit(url).path).stem}.csv"
    with target.writing() as path:
        try:
            _download(url, path, lambda partial: read_list(Location.of(partial)))
        except (OSError, ValueError) as error:
            cause = _cause(error, "benchmark list")
            raise JegalError(
                f"could not download {target.name} ({cause}): give the address of the raw file, "
                "or fetch it by hand and give its path"
            ) from error
        if target.exists() and target.read_bytes() != path.read_bytes():
            raise JegalError(f"{target} is another list of the same name: rename it first")
    return target


def _download(url: str, path: Path, check: Callable[[Path], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    fetch = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)
    with TemporaryDirectory(dir=path.parent, prefix="partial-") as scratch:
        partial = Path(scratch) / path.name
        fetch(url, str(partial), None)
        # No checksums are published, and a proxy's error page can arrive as a success.
        check(partial)
        partial.replace(path)


def _cause(error: Exception, wanted: str) -> str:
    if isinstance(error, JegalError):
        return f"what arrived is not a whole {wanted}"
    if isinstance(error, ValueError):
        return "that is not an http or https address"
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if isinstance(error, OSError) and error.strerror:  # the disk's, as opposed to the network's
        return f"{error.strerror}: {error.filename or cache_folder()}"
    return "the connection failed"
