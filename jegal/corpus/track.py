"""Tracks as the index describes them. A track is one person's stretch of a source."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jegal.corpus.format import ADDRESS
from jegal.media.clock import FRAME_RATE
from jegal.transcripts.word import frame_spans

_ROWS_AT_ONCE = 1024


class Address(NamedTuple):
    """Where a track is stored. Format 1 has no offsets."""

    file: str = ""
    row_group: int = 0
    motion_offset: int | None = None
    audio_offset: int | None = None
    crops_offset: int | None = None
    crops_bytes: int | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Track:
    """Two tracks are equal if they are the same row of the same source."""

    source: str
    row: int
    video: str = field(compare=False)
    fingerprint: str = field(compare=False)
    speaker: str | None = field(compare=False)
    first: int = field(compare=False)
    frames: int = field(compare=False)
    spans: np.ndarray = field(compare=False)  # [W, 2], each word's frames in the track, half open
    timed: bool = field(compare=False)  # if not, every word spans the whole track
    has_audio: bool = field(compare=False)
    # The manifest's other columns, its recording and its language.
    labels: dict[str, str] = field(compare=False)
    text: Sequence[str] = field(default=(), compare=False)  # the W words
    motion_shape: tuple[int, ...] = field(default=(), compare=False)  # of one frame
    address: Address = field(default=Address(), compare=False)


class Tracks(Sequence[Track]):
    """Rows of the index, with addresses. They stay in columns, and a `Track` is made on demand.

    `first`, `frames`, `timed` and `has_audio` are arrays [N]. Track `i` has the words from
    `word_offsets[i]` to `word_offsets[i + 1]` of `spans`.
    """

    def __init__(self, rows: pa.Table) -> None:
        words, counts = pc.list_flatten(rows["words"]), _array(pc.list_value_length(rows["words"]))
        self.first, stop = (
            np.round(_array(rows[end]) * FRAME_RATE).astype(np.int64) for end in ("start", "end")
        )
        self.frames = stop - self.first
        self.has_audio = _array(rows["has_audio"]).astype(bool)
        self.word_offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)

        seconds = np.stack([_array(pc.struct_field(words, end)) for end in ("start", "end")], 1)
        owner = np.repeat(np.arange(len(rows), dtype=np.int32), counts)
        self.timed = np.ones(len(rows), bool)
        self.timed[owner[np.isnan(seconds).any(1)]] = False
        seconds[~self.timed[owner]] = 0, 1e9  # clipped to the whole track
        self.spans = frame_spans(seconds, self.first[owner, None], self.frames[owner, None])

        kept = ["source", "row", "video", "fingerprint", "speaker", "recording", "language"]
        columns = rows.select([*kept, "labels", "motion_shape", *ADDRESS])
        offsets = pa.array(self.word_offsets, pa.int32())
        text = pa.ListArray.from_arrays(offsets, pc.struct_field(words, "text").combine_chunks())
        self._rows = columns.append_column("text", text).combine_chunks()

    @property
    def addresses(self) -> pa.Table:
        return self._rows.select(list(ADDRESS))

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Track: ...
    @overload
    def __getitem__(self, index: slice) -> list[Track]: ...
    def __getitem__(self, index: int | slice) -> Track | list[Track]:
        chosen = range(len(self))[index]
        return self.take(chosen) if isinstance(chosen, range) else self.take([chosen])[0]

    def __iter__(self) -> Iterator[Track]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            yield from self[first : first + _ROWS_AT_ONCE]

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Track]:
        """Much quicker than asking for them one by one."""
        places = np.asarray(indices, np.int64)
        return list(map(self._track, places.tolist(), self._rows.take(places).to_pylist()))

    def where(self, kept: np.ndarray) -> "Tracks":
        """Those for which `kept` [N] is true."""
        chosen, words = copy(self), np.diff(self.word_offsets)
        for column in ("first", "frames", "timed", "has_audio"):
            setattr(chosen, column, getattr(self, column)[kept])
        chosen.word_offsets = np.concatenate([[0], np.cumsum(words[kept])])
        chosen.spans, chosen._rows = self.spans[np.repeat(kept, words)], self._rows.filter(kept)
        return chosen

    def _track(self, index: int, row: dict[str, Any]) -> Track:
        return Track(
            source=row["source"],
            row=row["row"],
            video=row["video"],
            fingerprint=row["fingerprint"],
            speaker=row["speaker"],
            first=int(self.first[index]),
            frames=int(self.frames[index]),
            spans=self.spans[self.word_offsets[index] : self.word_offsets[index + 1]],
            timed=bool(self.timed[index]),
            has_audio=bool(self.has_audio[index]),
            labels=dict(row["labels"]) | {key: row[key] or "" for key in ("recording", "language")},
            text=row["text"],
            motion_shape=tuple(row["motion_shape"]),
            address=Address._make(row[name] for name in ADDRESS),
        )


def _array(column: pa.ChunkedArray) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)
