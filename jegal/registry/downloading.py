"""Downloading one file over HTTP, whole or not at all."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from jegal.errors import JegalError
from jegal.hub import cache_folder

PARTIAL = "partial-"  # how the folder of an unfinished file starts
_TIMEOUT_SECONDS = 30  # of silence, not for the whole file


def download(url: str, path: Path, check: Callable[[Path], object]) -> None:
    """Raises OSError or ValueError, which `failure_cause` explains."""
    import requests

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=PARTIAL) as scratch:
        partial = Path(scratch) / path.name
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0))
            with partial.open("wb") as file, tqdm(total=size, unit="B", unit_scale=True) as bar:
                for chunk in response.iter_content(2**16):
                    bar.update(file.write(chunk))
        # No checksums are published, and a proxy's error page can arrive as a success.
        check(partial)
        partial.replace(path)


def failure_cause(error: Exception, wanted: str) -> str:
    if isinstance(error, JegalError):
        return f"what arrived is not a whole {wanted}"
    if isinstance(error, ValueError):
        return "that is not an http or https address"
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if isinstance(error, OSError) and error.strerror:  # the disk's, as opposed to the network's
        return f"{error.strerror}: {error.filename or cache_folder()}"
    return "the connection failed"
