"""What a source is called in a corpus or an index, and how its content is known again."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

from pyarrow import fs

from jegal.corpus.format import LABELS
from jegal.corpus.writing import Entry
from jegal.errors import JegalError
from jegal.recordings.source import Source, main_file
from jegal.storage import Location

_SAMPLED_BYTES = 2**18
_SAMPLED_FRAMES = 16


def identify(source: Source) -> Entry:
    """The key follows what its tracks are made from, and not its folder or its labels."""
    facts, failure = {}, None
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
        if value is not None and field.name not in LABELS:
            facts[field.name] = value
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]
    place = [str(main_file(source)), source.start, source.end, source.tier, source.face]
    labels = source.speaker, source.recording or source.name, source.split
    return Entry(
        key, source.name, json.dumps(place), *labels, sorted(source.labels.items()), failure
    )


def identify_all(sources: Sequence[Source]) -> list[Entry]:
    """Refuses a recording whose speech would be credited to two speakers."""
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


def fingerprint(source: Source) -> str:
    """Knows a stretch of a file again after it is copied, renamed or given another transcript."""
    path = main_file(source)
    if frames := _frame_files(path, path.info()):
        sampled = frames[:: max(1, len(frames) // _SAMPLED_FRAMES)]
        sample = b"".join((path / frame.base_name).read_bytes() for frame in sampled)
        facts = repr((len(frames), source.start, source.end, source.face)).encode()
        return hashlib.sha256(facts + sample).hexdigest()[:16]
    with path.open() as file:
        sample = file.read_at(_SAMPLED_BYTES, max(0, file.size() - _SAMPLED_BYTES) // 2)
        facts = repr((file.size(), source.start, source.end, source.face)).encode()
    return hashlib.sha256(facts + sample).hexdigest()[:16]


def _frame_files(folder: Location, info: fs.FileInfo) -> list[fs.FileInfo]:
    """The JSON files of an OpenPose folder, by name. Anything else has none."""
    if info.type != fs.FileType.Directory:
        return []
    found = folder.filesystem.get_file_info(fs.FileSelector(folder.path))
    frames = (f for f in found if f.extension.lower() == "json" and not f.base_name.startswith("."))
    return sorted(frames, key=lambda frame: frame.base_name)
