"""Scores for each value of a manifest's column."""

from collections.abc import Sequence

from jegal.corpus.track import Track
from jegal.errors import JegalError

_MAX_GROUPS = 100


def grouped(tracks: Sequence[Track], column: str) -> dict[str, list[Track]]:
    """Tracks with an empty cell are a group of their own."""
    described = [
        track.labels | {"speaker": track.speaker, "video": track.video} for track in tracks
    ]
    names = {name for labels in described for name, value in labels.items() if value}
    if not (found := [name for name in names if name.casefold() == column.strip().casefold()]):
        raise JegalError(
            f"no track has a value for {column!r}: --by takes {', '.join(sorted(names))}"
        )
    groups: dict[str, list[Track]] = {}
    for track, labels in zip(tracks, described, strict=True):
        groups.setdefault(labels.get(found[0]) or "(none)", []).append(track)
    if len(groups) > _MAX_GROUPS:
        raise JegalError(f"{column!r} has {len(groups)} values, and --by takes up to {_MAX_GROUPS}")
    return dict(sorted(groups.items()))
