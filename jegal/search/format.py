"""The files of a search index. docs/search.md describes them for users."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from uuid import uuid4

import faiss
import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError, model_validator

from jegal.errors import JegalError
from jegal.models import folder
from jegal.search.nearest import CODED_ROWS, compress
from jegal.storage import Location

FORMAT_VERSION = 1
DESCRIPTION = "index.json"
Kind = Literal["clips", "words"]
KINDS: tuple[Kind, ...] = ("clips", "words")

# A row's number is the recording's id, so a replaced recording keeps its row.
RECORDING_SCHEMA = pa.schema(
    {
        "key": pa.string(),  # changes with its files
        "place": pa.string(),  # the file and the part of it, which stay the same when it is edited
        "video": pa.string(),
        "path": pa.string(),
        "speaker": pa.string(),
        "language": pa.string(),
        "replaced": pa.bool_(),
        "fingerprint": pa.string(),  # of the file's content; an older index has none
        "origin": pa.string(),  # the folder or manifest that listed it; an older index has none
    }
)
ENTRY_SCHEMA = pa.schema(
    {
        "recording": pa.int32(),
        "start": pa.float64(),
        "end": pa.float64(),
        "stroke": pa.float64(),
        "text": pa.large_string(),
        "person": pa.string(),
        "speaks": pa.bool_(),  # if not, this is a listener, and not the recording's `speaker`
        "keypoints_row": pa.int64(),  # of its first frame
    }
)
_ROWS_AT_ONCE = 50_000
_Name = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class _Version(BaseModel, frozen=True):
    format_version: int


class IndexDescription(_Version, frozen=True):
    """Lists the index's current files. Writing it commits an append."""

    format_version: int = FORMAT_VERSION
    model: str  # as the user named it
    weights: str  # from `weights_identity`
    recordings: _Name | None = None
    replaced: int = 0  # how many recordings have been replaced
    parts: dict[Kind, list[_Name]] = {kind: [] for kind in KINDS}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.parts) < len(KINDS) or (any(self.parts.values()) and not self.recordings):
            raise ValueError("files are left out")
        return self


class Entries(NamedTuple):
    table: pa.Table  # ENTRY_SCHEMA
    vectors: np.ndarray  # float32 [rows, width], of unit length


class Contents(NamedTuple):
    """What a recording adds to an index. Its entries' `recording` is set when it is added."""

    entries: dict[Kind, Entries]
    keypoints: np.ndarray | None = None  # of every person track, concatenated
    language: str | None = None
    doubt: str | None = None  # why the model cannot tell its gestured words


def weights_identity(model: Path) -> str:
    """A hash of a model's weights, which is the same for every copy of its folder."""
    revisions = folder.read_description(model).inputs.revisions
    files = [model / name for name in (folder.WEIGHTS, folder.BACKBONE) if (model / name).exists()]
    digest = hashlib.sha256(" ".join(revisions).encode())  # an older model has none
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def read_description(root: Location, weights: str) -> IndexDescription:
    """Refuses an index that holds the vectors of other `weights`."""
    file = root / DESCRIPTION
    if not root.is_folder() or not file.exists():
        cause = f"it has no {DESCRIPTION}" if root.exists() else "it does not exist"
        raise JegalError(f"{root} is not an index: {cause}. `jegal index` makes one")
    content = file.read_bytes()
    try:
        if (version := _Version.model_validate_json(content).format_version) > FORMAT_VERSION:
            raise JegalError(f"{root} has index format {version}: upgrade jegal to open it")
        description = IndexDescription.model_validate_json(content)
    except ValidationError as error:
        raise JegalError(f"{file} is damaged, or not jegal's") from error
    if description.recordings and description.weights != weights:
        raise JegalError(
            f"{root} was made with another model, {description.model}, whose vectors cannot be "
            "compared with this one's: use that model, or make a new index"
        )
    return description


def data_file(root: Location, name: str, suffix: str) -> Location:
    return root / f"data/{name}.{suffix}"


def keypoints_file(root: Location, key: str) -> Location:
    return root / f"keypoints/{key}.npy"


def is_own(root: Location, file: Location) -> bool:
    """Whether the index wrote this file. Users may keep their own files in its folder."""
    named = re.fullmatch(r"\.?[0-9a-f]{20,32}\.(arrow|npy|faiss|partial)", file.name)
    return bool(named) and file.parent in (root / "data", root / "keypoints")


def read_array(file: Location) -> np.ndarray:
    """Memory-map the array without reading it."""
    try:
        with file.local_copy() as path:
            return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, FileNotFoundError) as error:
        raise _damaged(file) from error


def read_table(root: Location, name: str | None, schema: pa.Schema) -> pa.Table:
    """Memory-map the table, so that only the columns and rows that are used get read."""
    if name is None:
        return schema.empty_table()
    file = data_file(root, name, "arrow")
    try:
        with file.local_copy() as path:  # a memory map stays valid after its file is deleted
            return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (pa.ArrowInvalid, FileNotFoundError) as error:
        raise _damaged(file) from error


def write_table(root: Location, name: str, table: pa.Table) -> None:
    file = data_file(root, name, "arrow")
    with file.writing() as path, pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table.combine_chunks())


class Shard:
    """Entries that were written together, and never change. Each file opens when it is needed."""

    def __init__(self, root: Location, name: str) -> None:
        self._root, self.name = root, name

    @cached_property
    def table(self) -> pa.Table:
        return read_table(self._root, self.name, ENTRY_SCHEMA)

    @cached_property
    def vectors(self) -> np.ndarray:
        file = data_file(self._root, self.name, "npy")
        vectors = read_array(file)
        if vectors.dtype != np.float32 or vectors.shape[:-1] != (len(self.table),):
            raise _damaged(file)
        return vectors

    @cached_property
    def codes(self) -> faiss.Index | None:
        if len(self.table) < CODED_ROWS:
            return None
        file = data_file(self._root, self.name, "faiss")
        try:
            with file.local_copy() as path:
                codes = faiss.read_index(str(path))
        except (RuntimeError, FileNotFoundError) as error:
            raise _damaged(file) from error
        if (codes.ntotal, codes.d) != self.vectors.shape:
            raise _damaged(file)
        return codes


def write_shard(root: Location, pieces: Sequence[Entries | Shard], live: np.ndarray) -> str:
    """Join `pieces` into a new part, keeping the recordings that `live` marks. Returns its name."""
    name = uuid4().hex
    kept = [live[piece.table["recording"].to_numpy()] for piece in pieces]
    table = pa.concat_tables(p.table.filter(mask) for p, mask in zip(pieces, kept, strict=True))
    write_table(root, name, table)
    with data_file(root, name, "npy").writing() as path:
        shape = (len(table), pieces[0].vectors.shape[1])
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for piece, mask in zip(pieces, kept, strict=True):
                for first in range(0, len(mask), _ROWS_AT_ONCE):
                    rows = slice(first, first + _ROWS_AT_ONCE)
                    file.write(piece.vectors[rows][mask[rows]].astype("<f4", copy=False).data)
        if len(table) >= CODED_ROWS:
            codes = compress(np.lib.format.open_memmap(path, mode="r"))
            with data_file(root, name, "faiss").writing() as codes_path:
                faiss.write_index(codes, str(codes_path))
    return name


def _damaged(file: Location) -> JegalError:
    return JegalError(f"{file} is missing or damaged: restore it, or make the index again")
