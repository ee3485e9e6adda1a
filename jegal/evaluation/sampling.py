"""Choosing a few clips from very many, without making an object of each."""

from array import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jegal.corpus.clips import Clip
from jegal.corpus.epochs import with_columns
from jegal.corpus.track import Track
from jegal.progress import counted

_TRACKS_AT_ONCE = 1024
_WHOLE = -1  # in place of a number of a word, for a slice that has no bounds


class ClipPlaces:
    """Every clip that `cut` makes of the tracks `where` is true, in order, at 20 bytes each."""

    def __init__(
        self,
        tracks: Sequence[Track],
        cut: Callable[[Track], Iterable[Clip]],
        where: np.ndarray | None = None,
    ) -> None:
        self._tracks, places = with_columns(tracks), array("i")
        numbers = np.arange(len(tracks)) if where is None else np.flatnonzero(where)
        blocks = np.split(numbers, range(_TRACKS_AT_ONCE, len(numbers), _TRACKS_AT_ONCE))
        chosen = (track for block in blocks for track in self._tracks.take(block))
        for number, track in zip(numbers, counted(chosen, "Cutting", len(numbers)), strict=True):
            for clip in cut(track):
                words = clip.words
                bounds = (_WHOLE, _WHOLE) if words.stop is None else (words.start, words.stop)
                places.extend((int(number), clip.first, clip.stop, *bounds))
        self._places = np.asarray(places).reshape(-1, 5)

    def __len__(self) -> int:
        return len(self._places)

    def take(self, indices: np.ndarray) -> list[Clip]:
        places = self._places[indices]
        return [
            Clip(track, first, stop, slice(None) if end == _WHOLE else slice(begin, end))
            for track, (_, first, stop, begin, end) in zip(
                self._tracks.take(places[:, 0]), places.tolist(), strict=True
            )
        ]
