"""Whose hands a word is judged by. When in doubt, nobody's."""

from collections.abc import Callable

import numpy as np

from jegal.inference.cast import Appearance, Scene
from jegal.tracking.active_speaker import NO_SOUND, UNCLEAR, speaking_parts
from jegal.tracking.track import PersonTrack

NOBODY = -1
_PAUSE_FRAMES = 8
# These are in units of a word's score, and were chosen on synthetic conversations.
_CHANCE_SCORE = 1.5  # a listener's hands reach this by luck
_IDLE_COST = 0.1  # for each word, so that long stillness points to a speaker who is out of view
_TURN_COST = 1.5  # after a pause; elsewhere a change of speaker costs twice that
_MIN_LEAD = 0.5


def attribute_words(
    scene: Scene,
    spans: np.ndarray,
    audio: np.ndarray | None,
    scores: Callable[[Appearance], np.ndarray],
    face: tuple[float, float] | None = None,
    person: str | None = None,
) -> np.ndarray:
    """For words with `spans` [W, 2] in the file's frames: the speaker's appearance, or `NOBODY`.

    The speaker is `person` if given, or else the one whose jaw follows `audio`, which starts with
    the scene. Where jaws cannot tell, it is the one whose gestures go on matching the words:
    `scores` gives those [W] of an appearance, and is called only then.
    """
    seen, middles = scene.appearances, spans.sum(1) // 2
    owners = np.full(len(spans), NOBODY)

    def during(first: int, stop: int) -> np.ndarray:
        return (first <= middles) & (middles < stop)

    tracks = [each.track for each in seen if each.track]
    people = sorted({each.person for each in seen})
    doubted = np.zeros(len(spans), bool)
    if person or (not tracks and len(people) == 1):
        for index, each in enumerate(seen):
            if each.person == (person or people[0]):
                owners[during(each.first, each.stop)] = index
    elif tracks:
        parts, unclear = speaking_parts(tracks, audio, scene.frames.start, face)
        for part in parts:
            owners[during(part.first, part.stop)] = _whole_of(part, tracks)
        for first, stop, reason in unclear:
            if reason == NO_SOUND or (reason == UNCLEAR and _a_face_is_hidden(tracks, first, stop)):
                doubted |= during(first, stop)
    elif seen:
        doubted[:] = True
    if doubted.any():
        gains = np.zeros((len(spans), len(people) + 1))  # the last is someone out of view
        present = np.full(gains.shape, NOBODY)
        for index, each in enumerate(seen):
            if (inside := during(each.first, each.stop) & doubted).any():
                column = people.index(each.person)
                gains[inside, column] = (scores(each)[inside] - _CHANCE_SCORE).clip(0) - _IDLE_COST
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


def _whole_of(part: PersonTrack, tracks: list[PersonTrack]) -> int:
    return next(n for n, track in enumerate(tracks) if np.may_share_memory(track.heads, part.heads))


def _a_face_is_hidden(tracks: list[PersonTrack], first: int, stop: int) -> bool:
    return any(t.first < stop and first < t.stop and t.face_found.mean() < 0.5 for t in tracks)
