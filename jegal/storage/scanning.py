"""Listings in no order, which hold next to nothing in memory however large a folder is."""

import errno
import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import groupby, islice

from jegal.background import concurrently
from jegal.errors import StorageError
from jegal.storage.location import Location

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_STEMS_PER_LISTING = 2000
_LISTINGS_AT_ONCE = 32
_KEYS_PER_PAGE = 1000
# A listing is given up once it has cost this share of asking for each stem alone.
_PAGES_PER_STEM = 0.25


def scan(folder: Location) -> Iterator[Location]:
    """Every file below `folder`, with its size and date. Links are followed."""
    if folder.is_local:
        return _scan_local(folder.address, ())
    return (file for file in _starting_with(f"{folder}/") if file.address[-1] != "/")


def scan_stems(stems: set[str]) -> Iterator[Location]:
    """The files whose addresses are one of `stems`, a dot and anything more. Some may come twice.

    The last part of a stem is in Unicode's form NFC, and also finds names in NFD. On S3, a folder
    is listed if many of its files are wanted, and each stem is asked for if few are.
    """
    for folder in {stem.rpartition("/")[0] for stem in stems if not stem.startswith("s3://")}:
        for path, status in _entries(folder or "/", partial(_has_stem, stems)):
            if stat.S_ISREG(status.st_mode):
                yield Location(path, (status.st_size, status.st_mtime_ns))
    by_bucket: dict[str, list[str]] = defaultdict(list)
    for stem in stems:
        if stem.startswith("s3://") and stem.count("/") > 2:
            by_bucket[stem.split("/", 3)[2]] += _spellings(stem)
    groups = (group for each in by_bucket.values() for group in _by_prefix(sorted(each)))
    while batch := list(islice(groups, _LISTINGS_AT_ONCE)):
        found = concurrently(partial(_list_group, stems), batch)
        sparse = [
            [s] for group, files in zip(batch, found, strict=True) if files is None for s in group
        ]
        for files in [*found, *concurrently(partial(_list_group, stems), sparse)]:
            yield from files or ()


def _scan_local(folder: str, ancestors: tuple[tuple[int, int], ...]) -> Iterator[Location]:
    for path, status in _entries(folder):
        if stat.S_ISREG(status.st_mode):
            yield Location(path, (status.st_size, status.st_mtime_ns))
        elif stat.S_ISDIR(status.st_mode):
            own = os.stat(folder)  # noqa: PTH116
            above = (*ancestors, (own.st_dev, own.st_ino))
            if (status.st_dev, status.st_ino) not in above:  # or a link has led back up
                yield from _scan_local(path, above)


def _entries(
    folder: str, is_wanted: Callable[[str], bool] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """A folder that does not exist has none, and a broken link is none."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                try:
                    if is_wanted is None or is_wanted(entry.path):
                        yield entry.path, entry.stat()
                except OSError as error:
                    if error.errno not in _MISSING:
                        raise
    except ValueError:  # no folder could have this name
        return
    except OSError as error:
        if error.errno not in _MISSING:
            raise StorageError(f"cannot list {folder}: {error.strerror}") from error


def _has_stem(stems: Container[str], address: str) -> bool:
    start = address.rfind("/") + 1
    if not address.isascii():
        address = address[:start] + unicodedata.normalize("NFC", address[start:])
    dot = len(address)
    while (dot := address.rfind(".", start, dot)) > 0:
        if address[:dot] in stems:
            return True
    return False


def _spellings(stem: str) -> set[str]:
    folder, _, name = stem.rpartition("/")
    return {f"{stem}.", f"{folder}/{unicodedata.normalize('NFD', name)}."}


def _by_prefix(starts: list[str]) -> Iterator[list[str]]:
    """Split sorted addresses into groups that can be listed side by side."""
    if len(starts) <= _STEMS_PER_LISTING:
        yield starts
        return
    length = len(_shared_start(starts)) + 1
    for _, group in groupby(starts, lambda start: start[:length]):
        yield from _by_prefix(list(group))


def _shared_start(starts: list[str]) -> str:
    return os.path.commonprefix([starts[0], starts[-1]])  # noqa: RUF071 (S3's prefixes are text)


def _list_group(stems: Container[str], starts: list[str]) -> list[Location] | None:
    """None if there are too many other files among them."""
    listing = _starting_with(_shared_start(starts))
    limit = _KEYS_PER_PAGE * int(1 + _PAGES_PER_STEM * len(starts))
    found = []
    for count, file in enumerate(listing, 1):
        if _has_stem(stems, file.address):
            found.append(file)
        if count == limit and len(starts) > 1:
            return None
    return found


def _starting_with(start: str) -> Iterable[Location]:
    bucket, prefix = Location(start).in_bucket()
    root = f"s3://{bucket.name}/"
    return (Location(root + key, (size, date)) for key, size, date in bucket.listing(prefix))
