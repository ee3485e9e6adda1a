"""The options of every command that takes a recording. A manifest has a column for each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from jegal.errors import JegalError
from jegal.recordings.source import Source


class ReadingOptions(TypedDict, total=False):
    """What a recording's own files may not say. docs/keypoints.md describes each."""

    fps: float | None
    layout: str | Path | None
    frame_size: str | tuple[int, int] | None
    coordinates: str | None
    up: str | None
    channel: int | None


def with_options(sources: Sequence[Source], options: ReadingOptions) -> list[Source]:
    """Each source, with the options that its own row of a manifest leaves open."""
    if unknown := options.keys() - ReadingOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: _parsed(name, value) for name, value in options.items() if value is not None}
    of_keypoints = given.keys() - {"channel"}
    if of_keypoints and all(source.video for source in sources):
        option = min(of_keypoints).replace("_", "-")
        raise JegalError(f"--{option} describes keypoints, and a video needs none")

    def filled(source: Source) -> Source:
        names = given.keys() - of_keypoints if source.video else given.keys()
        return replace(source, **{n: given[n] for n in names if getattr(source, n) is None})

    return list(map(filled, sources)) if given else list(sources)


def _parsed(name: str, value: Any) -> Any:
    return value
