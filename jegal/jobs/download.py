"""Downloads benchmark lists."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.reading import read_list
from jegal.registry.downloading import download, failure_cause
from jegal.storage import Location


def download_list(url: str, folder: Location) -> Location:
    """The list at `url`, kept in `folder` under its own name, unless another has that name."""
    target = folder / f"{PurePosixPath(urlsplit(url).path).stem}.csv"
    with target.writing() as path:
        try:
            download(url, path, lambda partial: read_list(Location.of(partial)))
        except (OSError, ValueError) as error:
            cause = failure_cause(error, "benchmark list")
            raise JegalError(
                f"could not download {target.name} ({cause}): give the address of the raw file, "
                "or fetch it by hand and give its path"
            ) from error
        if target.exists() and target.read_bytes() != path.read_bytes():
            raise JegalError(f"{target} is another list of the same name: rename it first")
    return target
