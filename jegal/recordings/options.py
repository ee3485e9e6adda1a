"""The options of every command that takes a recording. A manifest has a column for each."""

from collections.abc import Callable, Sequence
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
from jegal.recordings.source import Source

_PARSERS: dict[str, Callable[[Any], Any]] = {
    "fps": parse_fps,
    "layout": parse_layout,
    "frame_size": parse_frame_size,
    "coordinates": parse_coordinates,
    "up": parse_up,
    "channel": parse_channel,
}


class ReadingOptions(TypedDict, total=False):
    """How to read a recording whose own files do not say. docs/keypoints.md describes each."""

    fps: float | str | None
    layout: str | Path | None
    frame_size: str | tuple[int, int] | None
    coordinates: str | None
    up: str | None
    channel: int | str | None


def with_options(sources: Sequence[Source], options: ReadingOptions) -> list[Source]:
    """Each source, with the options that its own row of a manifest leaves open."""
    if unknown := options.keys() - _PARSERS.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: _PARSERS[name](value) for name, value in options.items() if value is not None}
    of_keypoints = given.keys() - {"channel"}
    if of_keypoints and all(source.video for source in sources):
        option = min(of_keypoints).replace("_", "-")
        raise JegalError(f"--{option} describes keypoints, and a video needs none")

    def filled(source: Source) -> Source:
        names = given.keys() - of_keypoints if source.video else given.keys()
        return replace(source, **{n: given[n] for n in names if getattr(source, n) is None})

    return list(map(filled, sources)) if given else list(sources)
