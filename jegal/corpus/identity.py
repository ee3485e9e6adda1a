"""A source's key in a corpus or an index, and the fingerprint of its content."""

import hashlib
import json
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from itertools import count
from typing import NamedTuple

from pyarrow import fs

from jegal.corpus.format import LABELS
from jegal.errors import JegalError
from jegal.keypoints.table import is_tracked_table
from jegal.recordings.source import Source, main_file
from jegal.storage import Location

_SAMPLED_BYTES = 2**18
_SAMPLED_FRAMES = 16
_COMPARED_BYTES = 2**22  # at a time
WHOLE_FILE = (None, None, None)  # a source's start, end and face


class Entry(NamedTuple):
    """A listed source."""

    source: str  # its key, which changes with its files and its manifest row
    video: str
    place: str  # the file and the part of it, which stay the same when it is edited
    speaker: str | None
    recording: str
    split: str | None
    labels: list[tuple[str, str]]
    reason: str | None = None  # why it has no tracks
    origin: str | None = None  # the folder or manifest that lists it, if not the one at hand

    @property
    def path(self) -> str:
        return json.loads(self.place)[0]


def identify(source: Source) -> Entry:
    """The key depends on the inputs of the source's tracks, and not on its folder or labels."""
    facts, failure = {}, None
    # The first may be another tool's file, or keypoints that were saved beside the video.
    if len(source.candidates) > 1 or any(map(is_tracked_table, source.candidates)):
        from jegal.recordings.speech import transcript_file  # training needs no speech library

        source = replace(source, transcript=transcript_file(source))
    for field in fields(source):
        value = getattr(source, field.name)
        if isinstance(value, Location):
            info = value.info()
            if field.name == "keypoints" and (frames := _frame_files(value, info)):
                value = (value.name, [(f.base_name, f.size, f.mtime_ns) for f in frames])
            else:
                if not info.is_file:
                    problem = "is a folder" if value.is_folder() else "does not exist"
                    failure = failure or f"the {field.name} file {value} {problem}"
                value = (value.name, info.size, info.mtime_ns)
        if value is not None and field.compare and field.name not in LABELS:
            facts[field.name] = value
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]
    place = [str(main_file(source)), source.start, source.end, source.tier, source.face]
    labels = source.speaker, source.recording or source.name, source.split
    return Entry(
        key, source.name, json.dumps(place), *labels, sorted(source.labels.items()), failure
    )


def identify_all(sources: Sequence[Source]) -> list[Entry]:
    """Refuses a recording whose speech would be attributed to two speakers."""
    with ThreadPoolExecutor(16) as pool:  # on S3, each is a round trip
        entries = list(pool.map(identify, sources))
    first: dict[str, Entry] = {}
    for entry in entries:
        if first.setdefault(entry.source, entry) != entry:
            raise JegalError(
                f"{entry.video} is listed for two speakers with nothing to tell them apart: give "
                "each row its own start and end, face, tier or transcript"
            )
    return entries


def distinct_key(
    key: str,
    path: str,
    taken: Container[str],
    path_of: Callable[[str], str | None],
    has_content: Callable[[str], bool],
) -> str:
    """The key under which the file at `path` is stored, or is to be stored.

    Files in different folders can agree in name, size and date, and so in `key`. The first keeps
    it, and each other takes the next of a series of keys. A file that has moved keeps its own.
    `path_of` gives the file that a taken key was made from, where that is known, and `has_content`
    whether what is stored under it has the fingerprint of the file at `path`.
    """
    namesakes, free = [], key
    for number in count(1):
        if free not in taken:
            break
        if path_of(free) == path:
            return free
        namesakes.append(free)
        free = hashlib.sha256(f"{key} {number}".encode()).hexdigest()[:20]
    for namesake in namesakes:
        earlier = path_of(namesake)
        if has_content(namesake) and not (earlier and _differ(Location(earlier), Location(path))):
            return namesake
    return free


def _differ(one: Location, other: Location) -> bool:
    """Whether both still agree in size and date, and yet hold different bytes.

    A fingerprint reads only a part of a file, and an older index stores none.
    """
    first, second = one.info(), other.info()
    if frames := _frame_files(one, first):
        return any(_differ(one / f.base_name, other / f.base_name) for f in frames)
    if not first.is_file or (first.size, first.mtime_ns) != (second.size, second.mtime_ns):
        return False
    with one.open() as left, other.open() as right:
        blocks = range(0, first.size, _COMPARED_BYTES)
        return any(left.read(_COMPARED_BYTES) != right.read(_COMPARED_BYTES) for _ in blocks)


def fingerprint(source: Source) -> str:
    """Identifies a source even after it is copied, renamed or given another transcript.

    It is `CONTENT` for a whole file, and `CONTENT/PART` for a stretch of one or a face in it.
    Older corpora and models hold `PART` alone.
    """
    sample, part = _sample(main_file(source)), (source.start, source.end, source.face)
    content = _digest(*sample, WHOLE_FILE)
    return content if part == WHOLE_FILE else f"{content}/{_digest(*sample, part)}"


def content_of(fingerprint: str) -> str:
    return fingerprint.partition("/")[0]


def file_fingerprint(path: str) -> str | None:
    """The fingerprint of a whole file, or None if it cannot be read any more."""
    try:
        return _digest(*_sample(Location(path)), WHOLE_FILE)
    except (OSError, JegalError):
        return None


def _digest(size: int, sample: bytes, part: tuple[object, ...]) -> str:
    return hashlib.sha256(repr((size, *part)).encode() + sample).hexdigest()[:16]


def _sample(path: Location) -> tuple[int, bytes]:
    """A file's size and its middle, or a folder's number of frames and a few of them."""
    if frames := _frame_files(path, path.info()):
        sampled = frames[:: max(1, len(frames) // _SAMPLED_FRAMES)]
        return len(frames), b"".join((path / frame.base_name).read_bytes() for frame in sampled)
    with path.open() as file:
        return file.size(), file.read_at(_SAMPLED_BYTES, max(0, file.size() - _SAMPLED_BYTES) // 2)


def _frame_files(folder: Location, info: fs.FileInfo) -> list[fs.FileInfo]:
    """The JSON files of an OpenPose folder, by name. Anything else has none."""
    if info.type != fs.FileType.Directory:
        return []
    found = folder.filesystem.get_file_info(fs.FileSelector(folder.path))
    frames = (f for f in found if f.extension.lower() == "json" and not f.base_name.startswith("."))
    return sorted(frames, key=lambda frame: frame.base_name)
