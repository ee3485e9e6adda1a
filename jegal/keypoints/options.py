"""What users say about their keypoints, as typed in a manifest or on the command line."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jegal.errors import JegalError
from jegal.keypoints.known_layouts import KNOWN_LAYOUTS
from jegal.storage import Location

MIN_RATE, MAX_RATE = 2, 2000
COORDINATES = ("xy", "xyc", "xyz", "xyzc")


@dataclass(frozen=True)
class Options:
    fps: float | None = None
    layout: str | Location | None = None
    frame_size: tuple[int, int] | None = None
    coordinates: str | None = None
    up: str | None = None
    unnamed_points: int | None = None


def parse_fps(value: str | float) -> float:
    """30, 29.97, 29,97 or 30000/1001."""
    text = str(value).lower().replace(",", ".").removesuffix("fps").removesuffix("hz")
    frames, _, seconds = text.partition("/")
    try:
        fps = float(frames) / float(seconds or 1)
    except (ValueError, ZeroDivisionError):
        fps = 0
    if not MIN_RATE <= fps <= MAX_RATE:
        raise _invalid("fps", value, f"a number of frames a second, from {MIN_RATE} to {MAX_RATE}")
    return fps


def layout_name(text: str) -> str | None:
    """The known layout that `text` names, such as smplx for SMPL-X."""
    name = re.sub(r"[-_\s]", "", text.lower())
    return name if name in KNOWN_LAYOUTS else None


def parse_layout(value: str | Path | Location, folder: Location | None = None) -> str | Location:
    """A known layout's name, or a file of joint names. A relative path starts at `folder`."""
    if isinstance(value, Location):
        return value
    text = str(value).strip()
    if name := layout_name(text):
        return name
    file = folder / text if folder else Location.of(text)
    if not PurePosixPath(text).suffix and not file.info().is_file:
        raise _invalid("layout", value, f"{', '.join(KNOWN_LAYOUTS)}, or a file of joint names")
    return file


def parse_frame_size(value: str | tuple[int, int]) -> tuple[int, int]:
    """1920x1080 as (1920, 1080)."""
    text = value if isinstance(value, str) else "x".join(f"{side:g}" for side in value)
    size = re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX\u00d7*]\s*([1-9]\d{0,4})\s*", text)
    if not size:
        raise _invalid("frame_size", value, "a width and a height, such as 1920x1080")
    return int(size[1]), int(size[2])


def parse_coordinates(value: str) -> str:
    if (coordinates := value.strip().lower()) not in COORDINATES:
        raise _invalid("coordinates", value, "xy, xyc, xyz or xyzc, where c is the confidence")
    return coordinates


def parse_up(value: str) -> str:
    """An axis as `y` or `-y`. Shells and spreadsheets misread `-y`, so `minus-y` is the same."""
    axis = re.fullmatch(r"(?:\+|(-|\u2212|minus[- ]?))?([xyz])", value.strip().lower())
    if not axis:
        raise _invalid("up", value, "the axis that points up: x, y, z, minus-x, minus-y or minus-z")
    return f"-{axis[2]}" if axis[1] else axis[2]


def parse_channel(value: str | int) -> int:
    """A channel of the sound, counted from 1."""
    text = str(value).strip().lower()
    number = re.fullmatch(r"([1-9]\d?)(?:[.,]0+)?", {"left": "1", "right": "2"}.get(text, text))
    if not number:
        raise _invalid("channel", value, "left, right, or a number counted from 1")
    return int(number[1])


def _invalid(option: str, value: object, expected: str) -> JegalError:
    return JegalError(f"{option} is {str(value)[:60]!r}, but must be {expected}")
