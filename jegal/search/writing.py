"""Adding to an index. Each append is atomic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from uuid import uuid4

import numpy as np
import pyarrow as pa

from jegal.corpus.identity import distinct_key, file_fingerprint
from jegal.corpus.listing import Stored
from jegal.errors import JegalError
from jegal.search import format
from jegal.search.format import Contents, Entries, IndexDescription, Kind, Shard
from jegal.storage import Location


@dataclass(frozen=True, kw_only=True, slots=True)
class IndexedSource:
    """A source, or a corpus's track. `format.RECORDING_SCHEMA` explains the fields."""

    key: str
    place: str
    video: str
    path: str
    speaker: str | None = None
    language: str | None = None
    replaced: bool = False
    fingerprint: str | None = None
    origin: str | None = None


def check_target(root: Location, weights: str) -> None:
    if root.is_folder() and (root / format.DESCRIPTION).exists():
        format.read_description(root, weights)
    elif root.exists() and (
        not root.is_folder() or any(not file.name.startswith(".") for file in root.files())
    ):
        raise JegalError(f"{root} exists and is not an index: choose a new or empty folder")


class IndexWriter:
    """Creates the index if need be. Only one may be open on it at a time."""

    def __init__(self, root: Location, model: str, weights: str) -> None:
        check_target(root, weights)
        self._root = root
        exists = (root / format.DESCRIPTION).exists()
        if not exists or not format.read_description(root, weights).recordings:
            self._describe(IndexDescription(model=model, weights=weights))
        self._description = format.read_description(root, weights)
        table = format.read_table(root, self._description.recordings, format.RECORDING_SCHEMA)
        self._recordings = [IndexedSource(**row) for row in table.to_pylist()]
        self._by_place = {old.place: old for old in self._recordings if not old.replaced}
        self._keys: dict[str, str] = {}  # a listed source's key → its key in this index
        self._fingerprint = cache(file_fingerprint)
        self._waiting: list[tuple[IndexedSource, dict[Kind, Entries]]] = []
        self.waiting_rows = 0

    def stored(self) -> list[Stored]:
        """The recordings of which it is known what listed them."""
        live = (old for old in self._recordings if not old.replaced)
        return [Stored(old.origin, old.path, old.place) for old in live if old.origin]

    def missing(self, listed: Sequence[IndexedSource]) -> set[str]:
        """Return the keys that the index lacks, and update the labels and paths of the others."""
        self._keys = self._distinct_keys(listed)
        wanted = {self._keys[recording.key]: recording for recording in listed}
        recordings = [
            replace(_inheriting(new, old), key=old.key, fingerprint=old.fingerprint)
            if not old.replaced and (new := wanted.get(old.key))
            else old
            for old in self._recordings
        ]
        if recordings != self._recordings:
            self._write(recordings, self._description.parts)
        live = {old.key for old in recordings if not old.replaced}
        return {own for own, key in self._keys.items() if key not in live}

    def _distinct_keys(self, listed: Sequence[IndexedSource]) -> dict[str, str]:
        stored = {old.key: old for old in self._recordings}
        paths = {key: old.path for key, old in stored.items()}

        def has_content(path: str, key: str) -> bool:
            earlier = stored[key].fingerprint
            return earlier is None or self._fingerprint(path) in (earlier, None)

        return {
            new.key: distinct_key(
                new.key, new.path, stored, paths.get, partial(has_content, new.path)
            )
            for new in listed
        }

    def add(self, recording: IndexedSource, contents: Contents) -> None:
        """Queue a recording. At the next `commit` it replaces any earlier version of itself."""
        recording = replace(
            recording,
            key=self._keys.get(recording.key, recording.key),
            language=recording.language or contents.language,
            fingerprint=recording.fingerprint or self._fingerprint(recording.path),
        )
        if contents.keypoints is not None:
            file = format.keypoints_file(self._root, recording.key)
            with file.writing() as path, path.open("wb") as stream:
                np.save(stream, contents.keypoints)
        earlier = self._by_place.get(recording.place, recording)
        self._waiting.append((_inheriting(recording, earlier), contents.entries))
        self.waiting_rows += sum(len(entries.table) for entries in contents.entries.values())

    def commit(self) -> None:
        batch, self._waiting, self.waiting_rows = self._waiting, [], 0
        if not batch:
            return
        places, listed = {recording.place for recording, _ in batch}, set(self._keys.values())
        recordings = [
            replace(old, replaced=True) if old.place in places and old.key not in listed else old
            for old in self._recordings
        ] + [recording for recording, _ in batch]
        live = np.array([not recording.replaced for recording in recordings])
        numbered = list(enumerate((found for _, found in batch), len(self._recordings)))
        parts = {
            kind: self._grown(kind, [_numbered(found[kind], n) for n, found in numbered], live)
            for kind in format.KINDS
        }
        before = {old.key for old in self._recordings if not old.replaced}
        self._write(recordings, parts)
        for key in before - {recording.key for recording in recordings if not recording.replaced}:
            format.keypoints_file(self._root, key).delete()

    def _grown(self, kind: Kind, new: list[Entries], live: np.ndarray) -> list[str]:
        """Merge parts until each is over twice the size of the next, which keeps them few."""
        parts = [Shard(self._root, name) for name in self._description.parts[kind]]
        pieces: list[Entries | Shard] = [entries for entries in new if len(entries.table)]
        rows = sum(len(piece.table) for piece in pieces)
        while pieces and parts and len(parts[-1].table) <= 2 * rows:
            rows += len(parts[-1].table)
            pieces.insert(0, parts.pop())
        names = [part.name for part in parts]
        return [*names, format.write_shard(self._root, pieces, live)] if pieces else names

    def _write(self, recordings: list[IndexedSource], parts: dict[Kind, list[str]]) -> None:
        name, schema = uuid4().hex, format.RECORDING_SCHEMA
        columns = {field: [getattr(row, field) for row in recordings] for field in schema.names}
        format.write_table(self._root, name, pa.table(columns, schema))
        changes = {"recordings": name, "parts": parts, "replaced": sum(columns["replaced"])}
        self._describe(self._description.model_copy(update=changes))
        self._recordings = recordings
        used = {name, *(part for names in parts.values() for part in names)}
        for file in (self._root / "data").files():  # this also removes a killed append's files
            if format.is_own(self._root, file) and file.name.split(".")[0] not in used:
                file.delete()

    def _describe(self, description: IndexDescription) -> None:
        (self._root / format.DESCRIPTION).write_bytes(
            description.model_dump_json(indent=2).encode()
        )
        self._description = description


def _inheriting(new: IndexedSource, old: IndexedSource) -> IndexedSource:
    """Keep the stored speaker and language where the new listing gives none."""
    return replace(new, speaker=new.speaker or old.speaker, language=new.language or old.language)


def _numbered(entries: Entries, recording: int) -> Entries:
    column = pa.array(np.full(len(entries.table), recording, np.int32))
    return entries._replace(table=entries.table.set_column(0, "recording", column))
