"""Attribute each word to a person, or to nobody if that is unclear."""

from collections.abc import Callable

import numpy as np

from jegal.recordings.source import Source
from jegal.recordings.speakers import find_speakers
from jegal.recordings.tracks import Chunk, PersonTrack

NOBODY = -1
_PAUSE_FRAMES = 8
# These are in units of a word's score, and were chosen on synthetic conversations.
_CHANCE_SCORE = 1.5  # a listener's hands reach this by chance
_IDLE_COST = 0.1  # for each word, so that long stillness points to a speaker who is out of view
_TURN_COST = 1.5  # after a pause; elsewhere a change of speaker costs twice that
_MIN_LEAD = 0.5


def attribute_words(
    chunk: Chunk,
    spans: np.ndarray,
    audio: np.ndarray | None,
    scores: Callable[[PersonTrack], np.ndarray],
    source: Source,
    person: str | None = None,
) -> np.ndarray:
    """For words with `spans` [W, 2] in the file's frames: the speaker's track, or `NOBODY`.

    The speaker is `person` if given, or else the one that `find_speakers` names; `audio` starts
    with the chunk. Where no face can tell, it is the one whose gestures keep matching the words:
    `scores` gives those [W] of a track, and is called only then.
    """
    tracks, middles = chunk.tracks, spans.sum(1) // 2
    owners, doubted = np.full(len(spans), NOBODY), np.zeros(len(spans), bool)

    def during(frames: range) -> np.ndarray:
        return (frames.start <= middles) & (middles < frames.stop)

    if person:
        turns = [(track, track.frames) for track in tracks if track.person == person]
    else:
        turns, _, faceless = find_speakers(chunk, audio, source)
        for frames in faceless:
            doubted |= during(frames)
    for track, frames in turns:
        owners[during(frames)] = tracks.index(track)
    if doubted.any():
        people = sorted({track.person for track in tracks})
        gains = np.zeros((len(spans), len(people) + 1))  # the last is someone out of view
        present = np.full(gains.shape, NOBODY)
        for index, track in enumerate(tracks):
            if (inside := during(track.frames) & doubted).any():
                column = people.index(track.person)
                gains[inside, column] = (scores(track)[inside] - _CHANCE_SCORE).clip(0) - _IDLE_COST
                present[inside, column] = index
        owners[doubted] = present[doubted, _turns(gains[doubted], spans[doubted])]
    return owners


def _turns(gains: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each word's column of `gains` on the best path through all; the last where it is close."""
    paused = spans[1:, 0] - spans[:-1, 1] >= _PAUSE_FRAMES
    costs = np.where(paused, _TURN_COST, 2 * _TURN_COST)
    through = _best_so_far(gains, costs) + _best_so_far(gains[::-1], costs[::-1])[::-1] - gains
    runner_up, best = np.sort(through, axis=1)[:, -2:].T
    return np.where(best - runner_up >= _MIN_LEAD, through.argmax(axis=1), -1)


def _best_so_far(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    totals = gains.copy()
    for word, cost in enumerate(costs):
        totals[word + 1] += np.maximum(totals[word], totals[word].max() - cost)
    return totals
