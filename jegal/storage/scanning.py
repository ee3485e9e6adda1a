"""Finding many named files and their sidecars with few listings."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import groupby, islice

from jegal.background import concurrently
from jegal.storage.location import Location
from jegal.storage.walking import listing_faults, local_entries

_STEMS_PER_LISTING = 2000
_LISTINGS_AT_ONCE = 32
_KEYS_PER_PAGE = 1000
# A listing is given up once it has cost this share of asking for each stem alone.
_PAGES_PER_STEM = 0.25


def scan_stems(stems: set[str]) -> Iterator[Location]:
    """The files whose addresses are one of `stems`, a dot and anything more. Some may come twice.

    The last part of a stem is in Unicode's form NFC, and also finds names in NFD. On S3, a folder
    is listed if many of its files are wanted, and each stem is asked for if few are.
    """
    for folder in {stem.rpartition("/")[0] for stem in stems if not stem.startswith("s3://")}:
        with listing_faults(folder):
            for path, size, mtime_ns in local_entries(folder or "/", partial(_has_stem, stems)):
                if path[-1] != "/":
                    yield Location(path, (size, mtime_ns))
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
