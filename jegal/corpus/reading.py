"""Opening a corpus: its index in memory, its tracks on demand."""

import hashlib
import json
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import jegal
from jegal.calls import checked
from jegal.corpus import format, format_1
from jegal.corpus.overlap import without_overlap
from jegal.corpus.track import Tracks
from jegal.errors import JegalError
from jegal.keypoints.layouts import Layout, implied_by
from jegal.settings import PreprocessSettings, TrainingSettings
from jegal.storage import Location

CROPS = "crops"  # given instead of an encoder's key, to read the crops themselves
_ROWS_AT_ONCE = 8192
_DAY = 24 * 3600


def read_description(root: Location) -> dict[str, Any]:
    if not (root / format.DESCRIPTION).exists():
        cause = f"it has no {format.DESCRIPTION}" if root.exists() else "it does not exist"
        raise JegalError(f"{root} is not a corpus: {cause}. `jegal preprocess` makes one")
    try:
        description = json.loads((root / format.DESCRIPTION).read_bytes())
        version = int(description["format_version"])
        if version <= format.FORMAT_VERSION:
            PreprocessSettings(**description["settings"]["preprocess"])
            # No release stores another layout, and a misspelt joint would pass for an absent one.
            layout = tuple(description.get("layout") or ())
            if version < 1 or layout != implied_by(len(layout)):
                raise ValueError("no jegal wrote this")
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise JegalError(f"{root / format.DESCRIPTION} is damaged, or not jegal's") from error
    if version > format.FORMAT_VERSION:
        raise JegalError(
            f"{root / format.DESCRIPTION} has corpus format {version}: upgrade jegal to open it"
        )
    return description


def layout_of(root: Location, frame_shape: tuple[int, ...]) -> Layout | None:
    """The layout of a corpus's frames of this shape, if they are keypoints."""
    if len(frame_shape) != 2:
        return None
    stored = tuple(read_description(root).get("layout") or ())
    return stored if len(stored) == frame_shape[0] else implied_by(frame_shape[0])


class Corpus:
    """What `jegal preprocess` wrote. `index` is a table with a row for each track."""

    def __init__(self, root: str | Path | Location) -> None:
        self.root = Location.of(str(root))
        description = read_description(self.root)
        self.settings = PreprocessSettings(**description["settings"]["preprocess"])
        self.format_version = int(description["format_version"])
        if not (self.root / format.SOURCES).exists():
            raise self._unfinished(f"it has no {format.SOURCES}")
        self.index = format.read_table(self.root / format.INDEX, format.INDEX_SCHEMA)
        with format.reading(self.root / format.INDEX):
            self.split_by = self.index.schema.metadata[b"split_by"].decode()
            seconds = self.index["end"].to_numpy() - self.index["start"].to_numpy()
            if not ((seconds >= 0) & (seconds < _DAY)).all():  # an older index has no checksums
                raise ValueError("no track has this length")
        self._identities: dict[str, str] = {}
        self._tracks: dict[str, Tracks] = {}

    def sources(self) -> list[dict[str, Any]]:
        return self.source_table().to_pylist()

    def source_table(self, *columns: str) -> pa.Table:
        """These columns, or all, with a row for each listed source."""
        return format.read_table(self.root / format.SOURCES, format.SOURCE_SCHEMA, [*columns])

    def source_column(self, name: str) -> pa.ChunkedArray:
        return self.source_table(name)[name]

    @cached_property
    def partial_sources(self) -> pa.Table:
        """The `source` and `place` of those that name a stretch, a tier or a face of their file."""
        sources = self.source_table("source", "place")
        return sources.filter(
            pc.invert(pc.ends_with(sources["place"], ", null, null, null, null]"))
        )

    def rows(self, split: str = "all", columns: list[str] | None = None) -> pa.Table:
        if split not in (*format.SPLITS, "all"):
            raise JegalError(f"unknown split {split!r}: choose {', '.join(format.SPLITS)} or all")
        rows = self.index.select(columns) if columns else self.index
        return rows if split == "all" else rows.filter(pc.equal(self.index["split"], split))

    def identity(self, split: str = "all") -> str:
        """Changes whenever the data of `split`, or the settings that made it, do."""
        if split not in self._identities:
            rows, digest = self.rows(split, ["source", "row", *format.LABELS]), hashlib.sha256()
            for piece in _json_pieces(self.settings, rows):
                digest.update(piece.encode())
            self._identities[split] = digest.hexdigest()[:16]
        return self._identities[split]

    @cached_property
    def synthetic(self) -> bool:
        values = pc.map_lookup(self.index["labels"], pa.scalar("synthetic"), "first")
        return bool(pc.any(pc.equal(values, "true")).as_py())

    @cached_property
    def has_words(self) -> bool:
        return bool(pc.sum(pc.list_value_length(self.index["words"])).as_py())

    @cached_property
    def motion_shape(self) -> tuple[int, ...]:
        """Of one frame: (K, 3) for keypoints, (D,) for a user's own features."""
        written = pc.binary_join(self.index["motion_shape"].cast(pa.list_(pa.string())), " ")
        shapes = sorted(tuple(map(int, text.split())) for text in pc.unique(written).to_pylist())
        if not shapes:
            raise JegalError(f"{self.root} holds no tracks: `jegal inspect` gives the reasons")
        if len(shapes) > 1:
            raise JegalError(f"{self.root} mixes frames of shapes {shapes[0]} and {shapes[1]}")
        return shapes[0]

    @cached_property
    def layout(self) -> Layout | None:
        """The name of each keypoint. None for a corpus of features."""
        return layout_of(self.root, self.motion_shape)

    @checked
    def clips(self, split: str = "train", *, augment: bool = False) -> "jegal.ClipDataset":
        """A split as a map-style Dataset of `Sample`s, each 2 to 10 s of whole words.

        With `augment`, text, sound and keypoints are dropped at random, as the trainer does.
        """
        from jegal.corpus.dataset import ClipDataset  # and so torch
        from jegal.corpus.samples import SampleReader

        if not self.has_words:
            raise JegalError(f"{self.root} has no words, and clips are cut between words")
        read = SampleReader(self.root, None)
        return ClipDataset(self.tracks(split), read, TrainingSettings(), augment=augment)

    def tracks(self, split: str = "all", without: Collection[str] = ()) -> Tracks:
        """`without` holds a model's `training_fingerprints`: what overlaps them is left out."""
        if without:
            return Tracks(self._with_addresses(without_overlap(self, self.rows(split), without)))
        if split not in self._tracks:
            self._tracks[split] = Tracks(self._with_addresses(self.rows(split)))
        return self._tracks[split]

    def _with_addresses(self, rows: pa.Table) -> pa.Table:
        if self.format_version == 1:
            return format_1.with_addresses(rows)
        addresses = format.read_table(self.root / format.ADDRESSES, format.ADDRESS_SCHEMA)
        # A source's tracks follow each other there, in the order of their `row`.
        places = pc.add(pc.index_in(rows["source"], addresses["source"]), rows["row"])
        if places.null_count:
            raise self._unfinished(f"{format.ADDRESSES} does not match {format.INDEX}")
        for name in format.ADDRESS:
            rows = rows.append_column(name, addresses[name].take(places))
        return rows

    def _unfinished(self, cause: str) -> JegalError:
        return JegalError(f"{self.root} is unfinished, as {cause}: preprocess its sources again")


def _json_pieces(settings: PreprocessSettings, rows: pa.Table) -> Iterator[str]:
    """The JSON of the settings and the columns, without the whole of it in memory."""
    yield f"[{json.dumps(settings.model_dump())}, {{"
    for place, name in enumerate(rows.column_names):
        yield f'{", " if place else ""}"{name}": ['
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            values = rows[name].slice(first, _ROWS_AT_ONCE).to_pylist()
            yield (", " if first else "") + json.dumps(values)[1:-1]
        yield "]"
    yield "}]"
