"""Finding the entries of an index that are nearest to a vector."""

import math
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jegal.errors import JegalError
from jegal.media.clock import to_frames
from jegal.search import format
from jegal.search.format import IndexDescription, Kind, Shard
from jegal.search.nearest import nearest
from jegal.storage import Location

_ROUNDING_SECONDS = 1e-6
_NAMES_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Hit:
    """Times are seconds in the source. For a word, they are its gesture's."""

    score: float  # the cosine with the query
    video: str
    path: str
    start: float
    end: float
    stroke: float
    text: str
    person: str
    speaker: str | None  # None also for a listener
    language: str | None
    stored_at: tuple[str, int | None] = field(repr=False)  # its keypoints' file and first row

    def described(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "stored_at"}


@dataclass(frozen=True, kw_only=True)
class Filters:
    speaker: str | None = None
    language: str | None = None
    min_seconds: float = 0
    max_seconds: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.min_seconds <= self.max_seconds:
            raise JegalError(
                f"no duration is at least {self.min_seconds:g} s and at most {self.max_seconds:g} s"
            )


class IndexReader:
    """It sees every append that has finished, also those since it was opened."""

    def __init__(self, root: Location, weights: str) -> None:
        self._root, self._weights = root, weights
        self._parts: dict[str, Shard] = {}
        self._open(format.read_description(root, weights))

    def nearest(
        self, query: np.ndarray, kind: Kind = "clips", top: int = 10, filters: Filters = Filters()
    ) -> list[Hit]:
        """`query` is a unit vector. The best hit is first."""
        while True:
            try:
                return self._nearest(np.ascontiguousarray(query, np.float32), kind, top, filters)
            except JegalError:  # an append may have merged away a part that was not yet open
                if format.read_description(self._root, self._weights) == self._description:
                    raise

    def _nearest(self, query: np.ndarray, kind: Kind, top: int, filters: Filters) -> list[Hit]:
        found: list[tuple[float, Shard, int]] = []
        for part, recordings in self._of(kind, filters):
            if query.shape != part.vectors.shape[1:]:
                raise JegalError(f"the query must be a vector of {part.vectors.shape[1]} values")
            allowed = self._allowed(part, recordings, filters)
            rows, cosines = nearest(part.vectors, part.codes, query, top, allowed)
            found += zip(cosines.tolist(), repeat(part), rows.tolist())
        found.sort(key=lambda hit: -hit[0])
        return [self._hit(*hit) for hit in found[:top]]

    def keypoints(self, hit: Hit) -> np.ndarray:
        """[frames, points, 3] from the hit's start to its end, as the model was given them."""
        key, row = hit.stored_at
        if row is None:
            raise JegalError(f"{hit.video} was indexed without keypoints")
        stored = format.read_array(format.keypoints_file(self._root, key))
        return np.array(stored[row:][: to_frames(hit.end - hit.start)])

    def _open(self, description: IndexDescription) -> None:
        self._recordings = format.read_table(
            self._root, description.recordings, format.RECORDING_SCHEMA
        )
        names = [name for names in description.parts.values() for name in names]
        self._parts = {name: self._parts.get(name) or Shard(self._root, name) for name in names}
        self._description = description

    def _of(self, kind: Kind, filters: Filters) -> list[tuple[Shard, np.ndarray | None]]:
        """The current parts, each with a mask of the recordings that pass, or None for all."""
        if (latest := format.read_description(self._root, self._weights)) != self._description:
            self._open(latest)
        masks = [
            self._labelled(label, value)
            for label in ("speaker", "language")
            if (value := getattr(filters, label)) is not None
        ]
        if latest.replaced:
            masks.append(~self._recordings["replaced"].to_numpy())
        recordings = np.logical_and.reduce(masks) if masks else None
        return [(self._parts[name], recordings) for name in latest.parts[kind]]

    def _labelled(self, label: str, value: str) -> np.ndarray:
        column = self._recordings[label]
        matches = pc.fill_null(pc.equal(column, value), False).to_numpy()
        if not matches.any():
            known = sorted(column.unique().drop_null().to_pylist())
            more = " and more" if len(known) > _NAMES_SHOWN else ""
            listed = f"it has {', '.join(known[:_NAMES_SHOWN])}{more}"
            advice = listed if known else f"index a manifest with a {label} column"
            raise JegalError(f"the index has no {label} {value!r}: {advice}")
        return matches

    @staticmethod
    def _allowed(part: Shard, recordings: np.ndarray | None, filters: Filters) -> np.ndarray | None:
        masks = [] if recordings is None else [recordings[part.table["recording"].to_numpy()]]
        if filters.speaker is not None:
            masks.append(part.table["speaks"].to_numpy())
        if filters.min_seconds > 0 or filters.max_seconds < math.inf:
            seconds = part.table["end"].to_numpy() - part.table["start"].to_numpy()
            masks.append(seconds >= filters.min_seconds - _ROUNDING_SECONDS)
            masks.append(seconds <= filters.max_seconds + _ROUNDING_SECONDS)
        return np.logical_and.reduce(masks) if masks else None

    def _hit(self, cosine: float, part: Shard, place: int) -> Hit:
        (entry,) = part.table.slice(place, 1).to_pylist()
        (recording,) = self._recordings.slice(entry["recording"], 1).to_pylist()
        return Hit(
            score=cosine,
            **{name: recording[name] for name in ("video", "path", "language")},
            **{name: entry[name] for name in ("start", "end", "stroke", "text", "person")},
            speaker=recording["speaker"] if entry["speaks"] else None,
            stored_at=(recording["key"], entry["keypoints_row"]),
        )
