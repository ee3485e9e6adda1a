"""How far subtitles are out of step, from runs of letters that are both heard and written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

MAX_OFFSET_SECONDS = 120.0
_RUN_LETTERS = 5
_SPREAD_SECONDS = 1.5  # a letter's time inside its cue is only an estimate
_MIN_VOTES = 5  # few, as the caller checks an offset by aligning at it

TimedLetters = Sequence[tuple[int, float]]


def likeliest_offset(heard: TimedLetters, written: TimedLetters) -> float | None:
    """The seconds to add to the times of `written`. None if no offset clearly wins."""
    places = defaultdict(list)
    for run, time in _runs(written):
        places[run].append(time)
    votes = np.sort([time - place for run, time in _runs(heard) for place in places.get(run, ())])
    votes = votes[np.abs(votes) <= MAX_OFFSET_SECONDS]
    if len(votes) < _MIN_VOTES:
        return None
    first, stop = (votes.searchsorted(votes + side * _SPREAD_SECONDS) for side in (-1, 1))
    support = stop - first
    best = support.argmax()
    runner_up = support[np.abs(votes - votes[best]) > 3 * _SPREAD_SECONDS].max(initial=0)
    if support[best] < max(_MIN_VOTES, 2 * runner_up):
        return None
    return float(np.median(votes[first[best] : stop[best]]))


def _runs(letters: TimedLetters) -> Iterator[tuple[tuple[int, ...], float]]:
    for first in range(len(letters) - _RUN_LETTERS + 1):
        run = letters[first : first + _RUN_LETTERS]
        yield tuple(letter for letter, _ in run), run[_RUN_LETTERS // 2][1]
