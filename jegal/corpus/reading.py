"""Opening a corpus: its index in memory, its tracks on demand."""

import hashlib
import json
from collections.abc import Collection
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import jegal
from jegal.calls import checked
from jegal.corpus import format
from jegal.corpus.overlap import without_overlap
from jegal.corpus.track import Track
from jegal.errors import JegalError
from jegal.keypoints.layouts import Layout, implied_by
from jegal.media.clock import to_frames
from jegal.settings import PreprocessSettings, TrainingSettings
from jegal.storage import Location
from jegal.transcripts.word import frame_spans

CROPS = "crops"  # given instead of an encoder's key, to read the crops themselves


class TrackData(NamedTuple):
    visual: np.ndarray
    audio: np.ndarray | None
    text: list[str]


def read_description(root: Location) -> dict[str, Any]:
    if not (root / format.DESCRIPTION).exists():
        cause = f"it has no {format.DESCRIPTION}" if root.exists() else "it does not exist"
        raise JegalError(f"{root} is not a corpus: {cause}. `jegal preprocess` makes one")
    try:
        description = json.loads((root / format.DESCRIPTION).read_bytes())
        version = int(description["format_version"])
        if version <= format.FORMAT_VERSION:
            PreprocessSettings(**description["settings"]["preprocess"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise JegalError(f"{root / format.DESCRIPTION} is damaged, or not jegal's") from error
    if version > format.FORMAT_VERSION:
        raise JegalError(f"{root} has corpus format {version}: upgrade jegal to open it")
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
        self.settings = PreprocessSettings(**read_description(self.root)["settings"]["preprocess"])
        if not (self.root / format.SOURCES).exists():
            raise JegalError(f"{self.root} is unfinished: run its `jegal preprocess` command again")
        self.index = format.read_table(self.root / format.INDEX)
        self.split_by = self.index.schema.metadata[b"split_by"].decode()

    def sources(self) -> list[dict[str, Any]]:
        return format.read_table(self.root / format.SOURCES).to_pylist()

    def rows(self, split: str = "all") -> pa.Table:
        if split not in (*format.SPLITS, "all"):
            raise JegalError(f"unknown split {split!r}: choose {', '.join(format.SPLITS)} or all")
        return self.index if split == "all" else self.index.filter(pc.field("split") == split)

    def identity(self, split: str = "all") -> str:
        """Changes whenever the data of `split`, or the settings that made it, do."""
        rows = self.rows(split).select(["source", "row", *format.LABELS]).to_pydict()
        return hashlib.sha256(json.dumps([self.settings.model_dump(), rows]).encode()).hexdigest()[
            :16
        ]

    @cached_property
    def synthetic(self) -> bool:
        return any(("synthetic", "true") in labels for labels in self.index["labels"].to_pylist())

    @cached_property
    def has_words(self) -> bool:
        return bool(pc.sum(pc.list_value_length(self.index["words"])).as_py())

    @cached_property
    def motion_shape(self) -> tuple[int, ...]:
        """Of one frame: (K, 3) for keypoints, (D,) for a user's own features."""
        shapes = sorted({tuple(shape) for shape in self.index["motion_shape"].to_pylist()})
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

    def tracks(self, split: str = "all", without: Collection[str] = ()) -> list[Track]:
        """`without` holds a model's `training_fingerprints`: what overlaps them is left out."""
        rows = without_overlap(self, self.rows(split), without)
        # Millions of words: keep their times in one array, not in Python objects.
        words = pc.list_flatten(rows["words"])
        times = np.stack([pc.struct_field(words, end).to_numpy() for end in ("start", "end")], 1)
        each = np.split(times, np.cumsum(pc.list_value_length(rows["words"]).to_numpy()))
        described = rows.drop_columns("words").to_pylist()
        return [_track(row, seconds) for row, seconds in zip(described, each, strict=False)]


def _track(row: dict[str, Any], seconds: np.ndarray) -> Track:
    first = to_frames(row["start"])
    frames = to_frames(row["end"]) - first
    timed = not np.isnan(seconds).any()
    whole = np.tile([0, frames], (len(seconds), 1))
    return Track(
        **{
            name: row[name]
            for name in ("source", "row", "video", "fingerprint", "speaker", "has_audio")
        },
        first=first,
        frames=frames,
        spans=frame_spans(seconds, first, frames) if timed else whole,
        timed=timed,
        labels=dict(row["labels"]) | {name: row[name] or "" for name in ("recording", "language")},
    )


def read_track(root: Location, source: str, row: int, features: str | None) -> TrackData:
    """`features` names the stored features, or the crops, to read in place of the keypoints."""
    visual, audio, text = read_stored(root, source, row, features)
    return TrackData(visual[:], audio, text)


def read_stored(root: Location, source: str, row: int, features: str | None) -> TrackData:
    """As `read_track`, but crops stay compressed until they are sliced."""
    columns = ["words", "audio", *([] if features else ["motion", "motion_shape"])]
    values = read_row(format.tracks_file(root, source), row, columns)
    visual: Any
    if features == CROPS:
        visual = _Crops(read_row(format.tracks_file(root, source), row, [CROPS])[CROPS].as_py())
    elif features:
        visual = read_features(root, features, source, row)
    else:
        visual = values["motion"].values.to_numpy().reshape(-1, *values["motion_shape"].as_py())
    sound = values["audio"].as_buffer()
    audio = None if sound is None else np.frombuffer(sound, format.AUDIO_TYPE)
    return TrackData(visual, audio, values["words"].values.field("text").to_pylist())


def read_motion(root: Location, source: str, row: int) -> np.ndarray:
    """A track's keypoints or own features, without reading its sound."""
    values = read_row(format.tracks_file(root, source), row, ["motion", "motion_shape"])
    return values["motion"].values.to_numpy().reshape(-1, *values["motion_shape"].as_py())


def read_features(root: Location, encoder: str, source: str, row: int) -> np.ndarray | None:
    """A frozen encoder's stored features, [T, D]. None for a track without what it reads."""
    stored = read_row(format.features_file(root, encoder, source), row, None)
    if not stored["features"].is_valid:
        return None
    # Files from before there were other encoders hold GestSync's features, and state no width.
    width = stored["width"].as_py() if "width" in stored else format.GESTSYNC_WIDTH
    return np.frombuffer(stored["features"].as_buffer(), format.FEATURE_TYPE).reshape(-1, width)


class _Crops:
    def __init__(self, compressed: bytes | None) -> None:
        if compressed is None:
            raise JegalError("a track came as keypoints, and an RGB network needs video")
        self._compressed = compressed

    def __getitem__(self, frames: slice) -> np.ndarray:
        from jegal.media.video import decode_frames  # a corpus of keypoints needs no decoder

        return np.stack(list(islice(decode_frames(self._compressed), frames.start, frames.stop)))


@lru_cache(2048)
def _footer(file: Location, _size: int) -> pq.FileMetaData:
    """Cached, since a long recording's footer takes longer to read than one row.

    The size is part of the cache's key, as a rebuilt corpus may reuse a file's name.
    """
    with file.open() as stream:
        return pq.read_metadata(stream)


def read_row(file: Location, row: int, columns: list[str] | None) -> dict[str, pa.Scalar]:
    with format.opened(file) as stream:
        table = pq.ParquetFile(stream, metadata=_footer(file, stream.size())).read_row_group(
            row, columns, use_threads=False
        )
    return {name: table[name][0] for name in table.column_names}
