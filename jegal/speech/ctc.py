"""Find known words in the letter scores of a CTC network.

WhisperX's own search must fit all of a text onto all of a sound. A transcript that a user brings
may leave speech out, or hold words that nobody says, and may be hours long; this search allows for
all three. Boundaries follow WhisperX: from a word's first letter to the separator after it.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

# Costs are in nats below the network's best guess for a frame (20 ms).
_UNTRANSCRIBED_COST = 1.5  # a frame of speech that belongs to no word
_WILDCARD_COST = 1.4  # one inside a word that cannot be spelt, such as 2266
_PAUSE_COST = 0.05  # a silent frame inside a word
_SKIP_COST = 50.0  # leaving out a run of words
_SKIP_LETTER_COST = 0.1  # and each letter of it
_NEVER = 1e5

# Each pass looks a minute ahead and keeps the first 40 s, so time is linear and memory is bounded.
_WINDOW_FRAMES = 3000
_KEPT_FRAMES = 2000
_WINDOW_LETTERS = 5000
_PAGE_LETTERS = 1500
_KEY_LETTERS = 12

WILDCARD = -1
Span = tuple[int, int]


class Alphabet(NamedTuple):
    blank: int
    separator: int | None  # None where words are written without spaces


def find_words(
    log_probs: Callable[[int, int], np.ndarray],
    frame_count: int,
    spellings: Sequence[Sequence[int]],
    alphabet: Alphabet,
) -> list[Span | None]:
    """Each word's half-open span of frames, or None for a word that is not spoken.

    `log_probs(first, stop)` gives [frames, letters]. A spelling is a list of letters or WILDCARDs.
    """
    spans: list[Span | None] = []
    letters_before = np.cumsum([0, *map(len, spellings)])
    index = _TextIndex([letter for spelling in spellings for letter in spelling])
    first = 0
    while len(spans) < len(spellings) and first < frame_count:
        stop = min(first + _WINDOW_FRAMES, frame_count)
        is_last = stop == frame_count
        window = log_probs(first, stop)
        resume_at = index.resume_at(_best_guess(window, alphabet), letters_before[len(spans)])
        spans += [None] * (int(np.searchsorted(letters_before, resume_at)) - len(spans))
        stop_word = np.searchsorted(letters_before, letters_before[len(spans)] + _WINDOW_LETTERS)
        ahead = spellings[len(spans) : stop_word]
        found = _best_path(window, ahead, alphabet, is_last, _SKIP_COST)
        _place_misheard(found, window, ahead, alphabet, is_last)
        limit = _WINDOW_FRAMES if is_last else _KEPT_FRAMES
        kept = [(number, span) for number, span in enumerate(found) if span and span[0] < limit]
        word_count, end = (kept[-1][0] + 1, kept[-1][1][1]) if kept else (0, 0)
        spans += [span and (first + span[0], first + span[1]) for span in found[:word_count]]
        if is_last:
            break
        first += end if word_count == len(ahead) else max(end, _KEPT_FRAMES)
    return spans + [None] * (len(spellings) - len(spans))


class _TextIndex:
    """Finds where a window's speech is written, when that lies too far on for the search to see.

    That happens when the sound is a late stretch of the recording that the text is for.
    """

    def __init__(self, letters: list[int]) -> None:
        self._places: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for place, key in enumerate(_keys(letters)):
            self._places[key].append(place)

    def resume_at(self, heard: list[int], current: int) -> int:
        votes: Counter[int] = Counter()  # by page of text, counted from the letter `current`
        for key in set(_keys(heard)):
            places = self._places.get(key, [])
            ahead = places[bisect_left(places, current) :][:3]
            votes.update({(place - current) // _PAGE_LETTERS for place in ahead})
        page, count = max(votes.items(), key=lambda vote: (vote[1], -vote[0]), default=(0, 0))
        if count < max(_KEY_LETTERS, 4 * (votes[0] + votes[1])):
            return current
        return current + max(0, page - 1) * _PAGE_LETTERS


def _keys(letters: list[int]) -> Iterator[tuple[int, ...]]:
    return zip(*(letters[offset:] for offset in range(_KEY_LETTERS)), strict=False)


def _best_guess(log_probs: np.ndarray, alphabet: Alphabet) -> list[int]:
    return [key for key, _ in groupby(log_probs.argmax(axis=1).tolist()) if key not in alphabet]


def _place_misheard(
    spans: list[Span | None],
    log_probs: np.ndarray,
    spellings: Sequence[Sequence[int]],
    alphabet: Alphabet,
    is_last: bool,
) -> None:
    """Force each skipped run of words onto the speech between its neighbours, if there is enough.

    Those words are spoken, but unclearly, or are written down wrongly.
    """
    found = [(index, span) for index, span in enumerate(spans) if span]
    frame_count = len(log_probs)
    ending = [(len(spans), (frame_count, frame_count))] if is_last else []
    is_speech = ~np.isin(log_probs.argmax(axis=1), _silent(alphabet))
    for (before, (_, first)), (after, (stop, _)) in pairwise([(-1, (0, 0)), *found, *ending]):
        run = spellings[before + 1 : after]
        # A few chance matches do not show that the rest of a text belongs to this sound.
        if 0 < len(run) <= 3 * len(found) and 2 * is_speech[first:stop].sum() >= sum(map(len, run)):
            forced = _best_path(log_probs[first:stop], run, alphabet, True, _NEVER)
            spans[before + 1 : after] = [s and (first + s[0], first + s[1]) for s in forced]


def _best_path(
    log_probs: np.ndarray,
    spellings: Sequence[Sequence[int]],
    alphabet: Alphabet,
    is_last: bool,
    skip_cost: float,
) -> list[Span | None]:
    """Viterbi over a chain of states: a gap, a word's letters, a gap, and so on."""
    gaps = np.cumsum([0, *(len(spelling) + 1 for spelling in spellings)])
    is_letter = np.ones(gaps[-1] + 1, bool)
    is_letter[gaps] = False
    letters, letter_columns = np.unique(np.concatenate(spellings), return_inverse=True)
    columns = np.full(len(is_letter), len(letters))
    columns[is_letter] = letter_columns
    enter, stay = _frame_scores(log_probs, letters, alphabet)

    frame_count = len(log_probs)
    entered = np.zeros((frame_count, len(columns)), bool)
    skipped_from = np.empty((frame_count, len(gaps)), np.int16)
    gap_numbers = np.arange(len(gaps), dtype=np.int16)
    distances = (_SKIP_LETTER_COST * gaps).astype(np.float32)
    scores = np.full(len(columns), -np.inf, np.float32)
    scores[0] = 0
    for frame in range(frame_count):
        # A skip's cost is linear in distance, so a running maximum finds every gap's best origin.
        offers = scores[gaps] + distances
        best = np.maximum.accumulate(offers)
        origins = np.maximum.accumulate(np.where(offers == best, gap_numbers, 0))
        skips = best - skip_cost > offers
        scores[gaps[skips]] = (best - skip_cost - distances)[skips]
        skipped_from[frame] = np.where(skips, origins, gap_numbers)
        moved = scores[:-1] + enter[frame].take(columns[1:])
        scores += stay[frame].take(columns)
        np.greater(moved, scores[1:], out=entered[frame, 1:])
        np.maximum(moved, scores[1:], out=scores[1:])

    endings = scores[gaps]
    if is_last:  # whatever text is left over counts as skipped
        endings[:-1] -= skip_cost + distances[-1] - distances[:-1]
    state = int(gaps[endings.argmax()])
    entry_frames: dict[int, int] = {}
    for frame in reversed(range(frame_count)):
        if entered[frame, state]:
            entry_frames[state] = frame
            state -= 1
        if not is_letter[state]:
            state = int(gaps[skipped_from[frame, np.searchsorted(gaps, state)]])
    return [
        (entry_frames[before + 1], entry_frames[after]) if after in entry_frames else None
        for before, after in zip(gaps[:-1].tolist(), gaps[1:].tolist(), strict=True)
    ]


def _frame_scores(
    log_probs: np.ndarray, letters: np.ndarray, alphabet: Alphabet
) -> tuple[np.ndarray, np.ndarray]:
    """For entering a state and for staying in it: [frames, letters + 1], with the gap last."""
    relative = log_probs - log_probs.max(axis=1, keepdims=True)
    blank = relative[:, [alphabet.blank]]
    silent = _silent(alphabet)
    enter = relative[:, letters]
    stay = np.maximum(enter, blank - _PAUSE_COST)
    between_words = relative[:, silent].max(axis=1, keepdims=True)
    if letters[0] == WILDCARD:
        enter[:, 0] = np.delete(relative, silent, axis=1).max(axis=1)
        stay[:, 0] = np.maximum(between_words[:, 0] - _PAUSE_COST / 10, -_WILDCARD_COST)
    gap = np.maximum(between_words, -_UNTRANSCRIBED_COST)
    separator = gap if alphabet.separator is None else relative[:, [alphabet.separator]]
    return np.hstack([enter, separator]), np.hstack([stay, gap])


def _silent(alphabet: Alphabet) -> list[int]:
    return [index for index in alphabet if index is not None]
