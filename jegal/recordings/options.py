"""The options of every command that takes a recording."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from jegal.errors import JegalError
from jegal.keypoints.options import (
    parse_channel,
    parse_coordinates,
    parse_fps,
    parse_frame_size,
    parse_layout,
    parse_up,
)
from jegal.recordings.file_index import with_size_and_date
from jegal.recordings.source import Source
from jegal.storage import Location


def parse_listed_layout(value: str | Path, folder: Location | None = None) -> str | Location:
    """Many sources share a file of joint names, so its size and date are looked up once."""
    layout = parse_layout(value, folder)
    return with_size_and_date(layout) if isinstance(layout, Location) else layout


# For each option that is also a column of a manifest.
PARSERS: dict[str, Callable[[Any], Any]] = {
    "fps": parse_fps,
    "layout": parse_listed_layout,
    "frame_size": parse_frame_size,
    "coordinates": parse_coordinates,
    "up": parse_up,
    "channel": parse_channel,
}


class FormatOptions(TypedDict, total=False):
    """How to read a recording whose own files do not say. docs/keypoints.md describes each."""

    fps: float | str | None
    layout: str | Path | None
    frame_size: str | tuple[int, int] | None
    coordinates: str | None
    up: str | None
    channel: int | str | None


class ReadingOptions(FormatOptions, total=False):
    cropped: bool  # the video already is one person's crop, which an RGB network sees whole


def with_options(sources: Iterable[Source], options: FormatOptions) -> list[Source]:
    """Each source, with the options that its own row of a manifest leaves open."""
    return list(iter_with_options(sources, options))


def iter_with_options(sources: Iterable[Source], options: FormatOptions) -> Iterator[Source]:
    """The lazy form of `with_options`. An option that suits no source is refused at the end."""
    parsers: dict[str, Callable[[Any], Any]] = PARSERS | {"cropped": bool}
    if unknown := options.keys() - parsers.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: parsers[name](value) for name, value in options.items() if value is not None}
    if not given.get("cropped"):  # which must not change a source's key
        given.pop("cropped", None)
    of_video = given.keys() & {"channel", "cropped"}
    only_videos = True
    for source in sources:
        only_videos = only_videos and source.video is not None
        names = of_video if source.video else given
        filling = {name: given[name] for name in names if getattr(source, name) is None}
        yield replace(source, **filling) if filling else source
    if only_videos and (of_keypoints := given.keys() - of_video):
        option = min(of_keypoints).replace("_", "-")
        raise JegalError(f"--{option} describes keypoints, and a video needs none")
