"""Scores for each value of a manifest's column."""

import numpy as np

from jegal.corpus.track import Track, Tracks
from jegal.errors import JegalError

_MAX_GROUPS = 100


def grouped(tracks: Tracks, column: str) -> dict[str, Tracks]:
    """Tracks with an empty cell are a group of their own."""
    names = {name for track in tracks for name, value in _labels(track).items() if value}
    if not (found := [name for name in names if name.casefold() == column.strip().casefold()]):
        raise JegalError(
            f"no track has a value for {column!r}: --by takes {', '.join(sorted(names))}"
        )
    numbers: dict[str, int] = {}
    values = (_labels(track).get(found[0]) or "(none)" for track in tracks)
    members = np.fromiter((numbers.setdefault(value, len(numbers)) for value in values), int)
    if len(numbers) > _MAX_GROUPS:
        raise JegalError(
            f"{column!r} has {len(numbers)} values, and --by takes up to {_MAX_GROUPS}"
        )
    return {value: tracks.where(members == numbers[value]) for value in sorted(numbers)}


def _labels(track: Track) -> dict[str, str | None]:
    return {**track.labels, "speaker": track.speaker, "video": track.video}
