"""The description of one recording: its files, its times and its labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from jegal.storage import Location

if TYPE_CHECKING:
    from jegal.transcripts.cues import Transcript

SPLITS = {
    **dict.fromkeys(["train", "training", "pretrain", "trainval"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True, kw_only=True)
class Source:
    """A recording, or a stretch of one, with all that is known about it. Files may be missing."""

    name: str  # how the user knows it
    short_name: str | None = field(default=None, compare=False)  # what `{name}` stands for
    video: Location | None = None
    audio: Location | None = None
    transcript: Location | None = None
    # Where `transcript` was found and not named: it and the other files that may be one, in order.
    candidates: tuple[Location, ...] = field(default=(), compare=False)
    # What `given_transcript` found earlier, which spares reading the file again.
    parsed_transcript: "Transcript | None" = field(default=None, compare=False)
    keypoints: Location | None = None
    features: Location | None = None
    # `features` is a .npy file whose header has not been read, and may hold keypoints instead.
    # A `Recording` opens either kind, and `sources.with_kind` tells them apart.
    kind_unknown: bool = False
    text: str | None = None
    speaker: str | None = None
    recording: str | None = None
    language: str | None = None
    split: str | None = None  # train, validation or test
    tier: str | None = None
    start: float | None = None  # seconds in the file
    end: float | None = None
    face: tuple[float, float] | None = None  # the speaker's, as x and y from 0 to 1
    channel: int | None = None  # of the sound, counted from 1
    cropped: bool | None = None  # the video already is one person's crop
    # How keypoints are to be read, where their file does not say.
    fps: float | None = None
    layout: str | Location | None = None  # a layout's name, or a file of joint names
    frame_size: tuple[int, int] | None = None  # width and height
    coordinates: str | None = None  # xy, xyc or xyz
    up: str | None = None  # the axis that points up, such as y or -y
    labels: dict[str, str] = field(default_factory=dict, hash=False)  # a manifest's other columns

    def __getstate__(self) -> dict[str, object]:
        """Without what is None, for which the class's defaults stand in. Most fields are."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def media(self) -> list[Location]:
        """What a player can open, the video first."""
        return [file for file in (self.video, self.audio) if file]


def main_file(source: Source) -> Location:
    file = source.keypoints or source.features or source.video
    assert file is not None
    return file


def distinct_names(sources: Iterable[Source]) -> Iterator[str]:
    """A distinct name for each source, which is safe to use in a file name."""
    used: Counter[str] = Counter()
    for source in sources:
        name = stem = source.short_name or PurePosixPath(source.name).stem
        while used[name.casefold()]:  # some file systems ignore case
            used[stem.casefold()] += 1
            name = f"{stem}-{used[stem.casefold()]}"
        used[name.casefold()] += 1
        yield name
