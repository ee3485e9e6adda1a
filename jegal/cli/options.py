"""Options that several commands share, and how results are printed."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from cyclopts import Parameter

from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.recordings.options import ReadingOptions
    from jegal.settings import Settings
    from jegal.storage import Location

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document.")]
Model = Annotated[
    str,
    Parameter(
        help="released, a folder, hf://OWNER/NAME, or an MLflow URI such as models:/jegal@champion."
    ),
]
Precision = Annotated[
    Literal["auto", "float32"], Parameter(help="auto is bfloat16 where the hardware has it.")
]
Workspace = Annotated[
    str | None, Parameter(help="Where runs and the registry are kept. [default: jegal-workspace]")
]
Asr = Annotated[str | None, Parameter(help="The Whisper model that transcribes speech, or none.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Choices:
    preset: str | None = None
    """keypoints (the default), small or paper."""
    config: Path | None = None
    """A YAML file of settings."""
    set: tuple[str, ...] = ()
    """One setting, as in loss.beta=0.3. May be repeated."""

    def keywords(self) -> dict[str, Any]:
        """As arguments of `jegal.train` and the like."""
        return {"preset": self.preset, "config": self.config, "settings": self.set}

    def assignments(self, asr: str | None) -> list[str]:
        return [*self.set, *([f"preprocess.asr={asr}"] if asr else [])]

    def resolve(self, asr: str | None = None) -> "Settings":
        from jegal.settings import resolve_settings

        return resolve_settings(self.preset, self.config, self.assignments(asr))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    fps: str | None = None
    """The frame rate of keypoints or features whose file gives none."""
    layout: str | None = None
    """Which keypoint is which: mediapipe, coco, wholebody, openpose, smplx or a file of names."""
    frame_size: str | None = None
    """The video's size, as in 1920x1080, for keypoints that are fractions of the frame."""
    coordinates: str | None = None
    """What each keypoint holds: xy, xyc, xyz or xyzc, where c is the confidence."""
    up: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The keypoints' axis that points up, such as y, -y or z."""
    channel: str | None = None
    """The one sound channel to use, counted from 1, or left or right."""
    cropped: bool = False
    """The video is already cropped to one person, so a model of pictures sees all of it."""

    def options(self) -> "ReadingOptions":
        return cast("ReadingOptions", asdict(self))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    workspace: Workspace = None
    name: str | None = None
    """The run's name. Using it again resumes. By default, made from the corpus and settings."""
    register_as: str | None = None
    """The model's name in the registry. [default: jegal; gestsync for pretrain]"""
    init: str | None = None
    """A model to fine-tune. It brings its own model and preprocess settings."""

    def keywords(self) -> dict[str, Any]:
        """Those that were given, as arguments of `jegal.train`."""
        return {name: value for name, value in asdict(self).items() if value is not None}


def output_file(
    out: str, suffixes: Collection[str], option: str = "--out"
) -> tuple["Location", str]:
    """Check the output's name before the work starts."""
    from jegal.storage import Location
    from jegal.workspace import check_lasting

    location, suffix = Location.of(out), Path(out).suffix.lower()
    if suffix not in suffixes:
        raise JegalError(f"{option} must end in {' or '.join(suffixes)}, not {out!r}")
    check_lasting(location, option)
    return location, suffix


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, allow_nan=False))


def show(*parts: Any) -> None:
    """Users' text is printed as it is, never read as markup."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))
