"""What preprocessing keeps between its stages, so that a killed run loses little.

staging/probes/*.parquet      what checking found, for many sources in each file
staging/words/*.parquet       the speech model's words, likewise
staging/SOURCE/FIRST.parquet  the tracks of one part of a long source
"""

import json
import re
import uuid
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from jegal.background import concurrently
from jegal.corpus import format
from jegal.corpus.lookup import Lookup
from jegal.storage import Location, delete_files

PROBES, WORDS = "probes", "words"
_NOTE_SCHEMA = pa.schema({"id": pa.string(), "json": pa.large_string()})
_OWN_FILE = re.compile(r"(probes|words)/([0-9a-f]{32}\.parquet|.*\.partial)|[0-9a-f]{20}/[^/]+")


def notes_folder(root: Location, kind: str) -> Location:
    return root / f"staging/{kind}"


def part_file(root: Location, key: str, first: int) -> Location:
    return root / f"staging/{key}/{first}.parquet"


def staged_files(root: Location) -> list[Location]:
    """Without any that a user has put there."""
    folder = root / "staging"
    below = len(folder.address) + 1
    return [file for file in folder.files() if _OWN_FILE.fullmatch(file.address[below:])]


def write_notes(root: Location, kind: str, notes: Mapping[str, object]) -> None:
    """Each id starts with its source's key."""
    if notes:
        columns = [list(notes), [json.dumps(note) for note in notes.values()]]
        _write(root, kind, pa.table(columns, schema=_NOTE_SCHEMA))


def read_notes(root: Location, kind: str) -> Lookup:
    return Lookup(_read(root, kind), "id")


def clear(root: Location, keep: Collection[str]) -> None:
    """Delete what is staged, except the words and finished parts of the sources in `keep`."""
    files = staged_files(root)
    spent, is_empty = [file for file in files if file.parent.name not in keep], True
    if keep:
        words = _read(root, WORDS)
        keys = pc.replace_substring_regex(words["id"], "/.*", "")
        if len(kept := words.filter(pc.is_in(keys, pa.array(keep, pa.string())))):
            _write(root, WORDS, kept)
            is_empty = False
    if is_empty and len(spent) == len((root / "staging").files()):
        (root / "staging").delete()
    else:
        delete_files(spent)


def _write(root: Location, kind: str, notes: pa.Table) -> None:
    format.write_table(notes_folder(root, kind) / f"{uuid.uuid4().hex}.parquet", notes)


def _read(root: Location, kind: str) -> pa.Table:
    files = [file for file in staged_files(root) if file.parent.name == kind]
    whole = [file for file in files if file.name.endswith(".parquet")]
    tables = concurrently(lambda file: format.read_table(file, _NOTE_SCHEMA), whole)
    return pa.concat_tables([_NOTE_SCHEMA.empty_table(), *tables])
