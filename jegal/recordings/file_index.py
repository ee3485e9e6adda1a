"""A listing of any size, in which a recording's files are found together.

A *family* is the files of one folder that may belong to one recording: talk.mp4, talk.wav,
talk.en.srt and talk.track.csv. Its key is their address up to `talk`.
"""

import json
import logging
import re
import sqlite3
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Self
from unicodedata import normalize

from jegal.errors import as_storage_errors
from jegal.progress import counted
from jegal.storage import Location

log = logging.getLogger(__name__)

_NOT_UNICODE = re.compile("[\ud800-\udfff]")
TRACKED_MARK = ".track"  # talk.track.mp4 is made from talk.mp4, and is no recording beside it
LANGUAGE_MARK = r"\.([a-z]{2})(?:-\w+)?"  # downloaders name subtitles talk.en.vtt or talk.pt-BR.srt
_MARKS = re.compile(rf"(?<=.)(?:{re.escape(TRACKED_MARK)}|{LANGUAGE_MARK})+\Z")

# By stem, then by suffix. A folder of OpenPose's files has its whole name as its stem.
Family = dict[str, dict[str, Location]]
FOLDER = "/"  # the suffix of such a folder
_TWIN = "\0"  # follows the suffix of a.MP4 where a.mp4 has taken its place


def split_name(name: str) -> tuple[str, str]:
    """A file's stem, and its suffix in lower case."""
    dot = name.rfind(".")
    stem, suffix = (name[:dot], name[dot:].lower()) if 0 < dot < len(name) - 1 else (name, "")
    # A Mac may store an accent as two characters in one name and as one in the next.
    return normalize("NFC", stem), suffix


def family_key(folder: str, stem: str) -> str:
    return f"{folder}/{_MARKS.sub('', stem) if '.' in stem else stem}"


def with_suffix(files: dict[str, Location], suffixes: Container[str]) -> list[Location]:
    """In order, including those whose names differ only in their suffix's case or Unicode form."""
    return sorted(file for kind, file in files.items() if kind.partition(_TWIN)[0] in suffixes)


def with_size_and_date(file: Location) -> Location:
    """For a file that many sources share, so that it is asked about once."""
    info = file.info()
    return Location(file.address, (info.size, info.mtime_ns)) if info.is_file else file


class FileIndex:
    """Kept in a temporary database on disk, as a million files would take a gigabyte of memory."""

    def __init__(self, files: Iterable[Location]) -> None:
        """A location that is not `listed` is a folder of OpenPose's files."""
        self.suffixes: set[str] = set()
        self._last: tuple[str, Family] | None = None
        self._last_files: dict[str, Location] = {}
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE files (family, address, stem, suffix, size, mtime_ns)")
        rows = filter(None, map(self._row, counted(files, "Listing files")))
        with as_storage_errors("list files in", "the temporary folder"):
            self._database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def families(self) -> Iterator[Family]:
        """In the order of their keys."""
        rows = self._database.execute("SELECT * FROM files ORDER BY family, address")
        return (_family(members) for _, members in groupby(rows, itemgetter(0)))

    def files(self, suffix: str, without: Iterable[str]) -> Iterator[Location]:
        """Those with this suffix, in order, whose family has none of the suffixes `without`."""
        if suffix in self.suffixes:
            rows = self._database.execute(
                "SELECT address, size, mtime_ns FROM files WHERE suffix = ? AND family NOT IN "
                "(SELECT family FROM files WHERE suffix IN (SELECT value FROM json_each(?))) "
                "ORDER BY address",
                (suffix, json.dumps(list(without))),
            )
            yield from (Location(address, (size, mtime_ns)) for address, size, mtime_ns in rows)

    def family(self, key: str) -> Family:
        if self._last is None:
            self._database.execute("CREATE INDEX by_family ON files (family, address)")
        if self._last is None or key != self._last[0]:  # a source asks for each of its files
            query = "SELECT * FROM files WHERE family = ? ORDER BY address"
            self._last = key, _family(self._database.execute(query, (key,)))
        return self._last[1]

    def located(self, address: str) -> Location:
        """The file at `address`, with its size and date if it is listed."""
        if address not in self._last_files:
            folder, _, name = address.rpartition("/")
            family = self.family(family_key(folder, split_name(name)[0]))
            self._last_files = {f.address: f for files in family.values() for f in files.values()}
        return self._last_files.get(address) or Location(address)

    def _row(self, file: Location) -> tuple[object, ...] | None:
        if not file.address.isascii() and _NOT_UNICODE.search(file.address):
            log.warning("%r is left out, as its name is not UTF-8: rename it.", file.address)
            return None
        folder, _, name = file.address.rpartition("/")
        stem, suffix = split_name(name) if file.listed else (normalize("NFC", name), FOLDER)
        self.suffixes.add(suffix)
        return family_key(folder, stem), file.address, stem, suffix, *(file.listed or (0, 0))


def _family(rows: Iterable[tuple[str, str, str, str, int, int]]) -> Family:
    family: Family = {}
    for _, address, stem, suffix, size, mtime_ns in rows:
        listed = None if suffix == FOLDER else (size, mtime_ns)
        files = family.setdefault(stem, {})
        if suffix in files and (twin := files[suffix]).address != address:
            files[f"{suffix}{_TWIN}{twin}"] = twin
        files[suffix] = Location(address, listed)
    return family
