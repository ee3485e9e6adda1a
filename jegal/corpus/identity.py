"""A source's key in a corpus or an index, and the fingerprint of its content."""

import hashlib
import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import count
from typing import NamedTuple

from pyarrow import fs

from jegal.corpus.format import LABELS
from jegal.errors import JegalError
from jegal.keypoints.table import is_tracked_table
from jegal.recordings.concurrently import map_concurrently
from jegal.recordings.source import Source, main_file
from jegal.storage import Location

_FIELDS = [field.name for field in fields(Source) if field.compare]
_KEYED = sorted({*_FIELDS} - {*LABELS, "kind_unknown"})
_as_json = json.JSONEncoder(check_circular=False).encode
_TRACKED_TABLE_BYTES = 2**11  # `jegal track` writes more than this for a second of two wrists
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
    # The key that it may be stored under instead. See `identify`.
    other_key: str | None = None

    @property
    def path(self) -> str:
        return json.loads(self.place)[0]


def identify(source: Source) -> Entry:
    """The key depends on the inputs of the source's tracks, and not on its folder or labels.

    A source of `kind_unknown` has the key of keypoints as `source`, and that of features as
    `other_key`. Use `other_key` if only that one is stored, and otherwise `source`: the tracks are
    the same under both.

    It makes no request for files that came from a listing, unless a transcript has to be chosen
    among several, a file is missing, or the keypoints are a folder. For many sources, call
    `identify_each`, which overlaps those requests.
    """
    values, facts, problems = vars(source), {}, {}
    if _must_choose_transcript(source):
        from jegal.recordings.speech import transcript_file  # training needs no speech library

        values = values | {"transcript": transcript_file(source)}
    for name in filter(values.__contains__, _KEYED):
        if isinstance(value := values[name], Location):
            if value.listed:
                value = (value.name, *value.listed)
            else:
                value, problem = _asked_facts(name, value)
                problems[name] = problem
        if value is not None:
            facts[name] = value
    key, other_key = _key(facts), None
    if source.kind_unknown:
        as_keypoints = {"keypoints" if name == "features" else name: facts[name] for name in facts}
        key, other_key = _key(dict(sorted(as_keypoints.items()))), key
    failure = next(filter(None, map(problems.get, _FIELDS)), None) if problems else None
    place = [main_file(source).address, source.start, source.end, source.tier, source.face]
    return Entry(
        key, source.name, _as_json(place), source.speaker, source.recording or source.name,
        source.split, sorted(source.labels.items()), failure, None, other_key,
    )  # fmt: skip


def identify_each(sources: Iterable[Source]) -> Iterator[tuple[Entry, Source]]:
    """`identify` as a stream, in order. The few sources that need requests make them at once."""
    return map_concurrently(lambda source: (identify(source), source), sources, _needs_requests)


def _key(facts: dict[str, object]) -> str:
    return hashlib.sha256(_as_json(facts).encode()).hexdigest()[:20]


def _must_choose_transcript(source: Source) -> bool:
    """The first candidate may be another tool's file, or keypoints saved beside the video."""
    return len(source.candidates) > 1 or (
        _may_be_tracked(source) and is_tracked_table(source.candidates[0])
    )


def _may_be_tracked(source: Source) -> bool:
    return any(
        file.address[-4:].lower() == ".csv"
        and not (file.listed and file.listed[0] < _TRACKED_TABLE_BYTES)
        for file in source.candidates
    )


def _needs_requests(source: Source) -> bool:
    if main_file(source).is_local:
        return False
    files = [value for value in vars(source).values() if isinstance(value, Location)]
    return len(source.candidates) > 1 or _may_be_tracked(source) or not all(f.listed for f in files)


def _asked_facts(field: str, file: Location) -> tuple[object, str | None]:
    """What the key takes of a file that was in no listing, and why it cannot be used."""
    info = file.info()
    if field == "keypoints" and not info.is_file and (frames := _frame_files(file)):
        return (
            file.name,
            [(frame.name, *(frame.listed or (None, None))) for frame in frames],
        ), None
    problem = "is a folder" if info.type == fs.FileType.Directory else "does not exist"
    failure = None if info.is_file else f"the {field} file {file} {problem}"
    return (file.name, info.size, info.mtime_ns), failure


def identify_all(sources: Sequence[Source]) -> list[Entry]:
    entries = [entry for entry, _ in identify_each(sources)]
    check_one_speaker_each(entries)
    return entries


def check_one_speaker_each(entries: Iterable[Entry]) -> None:
    """Refuses a recording whose speech would be attributed to two speakers."""
    first: dict[str, Entry] = {}
    for entry in entries:
        if first.setdefault(entry.source, entry) != entry:
            raise JegalError(
                f"{entry.video} is listed for two speakers with nothing to tell them apart: give "
                "each row its own start and end, face, tier or transcript"
            )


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
    if not first.is_file and (frames := _frame_files(one)):
        return any(_differ(frame, other / frame.name) for frame in frames)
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
    if path.is_folder() and (frames := _frame_files(path)):
        sampled = frames[:: max(1, len(frames) // _SAMPLED_FRAMES)]
        return len(frames), b"".join(frame.read_bytes() for frame in sampled)
    with path.open() as file:
        return file.size(), file.read_at(_SAMPLED_BYTES, max(0, file.size() - _SAMPLED_BYTES) // 2)


def _frame_files(folder: Location) -> list[Location]:
    """The JSON files of an OpenPose folder, by name. Anything else has none."""
    return [
        file
        for file in folder.children()
        if file.name.lower().endswith(".json") and not file.name.startswith(".")
    ]
