"""The search, on scores made from words whose frames are known."""

import numpy as np
import pytest

from jegal.speech.ctc import WILDCARD, Alphabet, find_words

ALPHABET = Alphabet(blank=0, separator=1)
LETTERS = 28


def make_words(rng, count):
    # A doubled first letter would leave it open which of the two starts the word.
    return [(2 + rng.permutation(26)[: rng.integers(3, 8)]).tolist() for _ in range(count)]


def speak(rng, words):
    """Scores with a spike for each letter and separator, and each word's span."""
    best, spans = [0] * 5, []
    for word in words:
        start = len(best)
        for letter in word:
            best += [letter, *[0] * rng.integers(0, 3)]
        spans.append((start, len(best)))
        best += [1, *[0] * rng.integers(1, 12)]
    scores = rng.normal(-10, 1, (len(best), LETTERS)).astype(np.float32)
    scores[np.arange(len(best)), best] = 0
    return scores, spans


def find(scores, words, alphabet=ALPHABET):
    return find_words(lambda first, stop: scores[first:stop], len(scores), words, alphabet)


@pytest.mark.parametrize("seed", range(10))
def test_text_that_leaves_out_speech_lands_on_its_own_frames(seed):
    rng = np.random.default_rng(seed)
    words = make_words(rng, 60)
    scores, spans = speak(rng, words)
    written = [*range(5, 25), *range(35, 50)]
    assert find(scores, [words[i] for i in written]) == [spans[i] for i in written]


@pytest.mark.parametrize("seed", range(5))
def test_passages_that_nobody_says_are_left_out(seed):
    rng = np.random.default_rng(seed)
    words, unsaid = make_words(rng, 40), make_words(rng, 15)
    scores, spans = speak(rng, words)
    nothing = [None] * len(unsaid)
    assert find(scores, unsaid + words[:20] + unsaid + words[20:] + unsaid) == (
        nothing + spans[:20] + nothing + spans[20:] + nothing
    )
    assert find(scores, unsaid) == nothing


def test_misheard_words_stay_between_their_neighbours():
    rng = np.random.default_rng(0)
    words = make_words(rng, 30)
    scores, spans = speak(rng, words)
    found = find(scores, words[:10] + make_words(rng, 5) + words[15:])
    assert found[:10] + found[15:] == spans[:10] + spans[15:]
    assert all(spans[9][1] <= start < stop <= spans[15][0] for start, stop in found[10:15])


def test_a_number_takes_the_speech_between_its_neighbours():
    rng = np.random.default_rng(0)
    words = make_words(rng, 9)
    scores, spans = speak(rng, words)
    found = find(scores, [*words[:3], [WILDCARD] * 3, *words[6:]])
    assert found == [*spans[:3], (spans[3][0], spans[5][1]), *spans[6:]]


def test_a_script_without_spaces_needs_no_separator():
    scores = np.full((40, LETTERS), -10, np.float32)
    best = np.zeros(40, int)
    best[[5, 12, 30]] = [7, 8, 9]
    scores[np.arange(40), best] = 0
    assert find(scores, [[7], [8], [9]], Alphabet(0, None)) == [(5, 6), (12, 13), (30, 31)]


def test_a_long_recording_is_read_in_bounded_windows_and_linear_work():
    rng = np.random.default_rng(0)
    words = make_words(rng, 1300)
    scores, spans = speak(rng, words)
    written = [*range(300), *range(800, 1300)]  # minutes of speech are not written down
    asked = []

    def log_probs(first, stop):
        asked.append(stop - first)
        return scores[first:stop]

    found = find_words(log_probs, len(scores), [words[i] for i in written], ALPHABET)
    assert found == [spans[i] for i in written]
    assert max(asked) <= 3000 and sum(asked) <= 1.6 * len(scores)


def test_a_late_stretch_is_found_in_the_text_of_the_whole_recording():
    rng = np.random.default_rng(0)
    words = make_words(rng, 6000)
    scores, spans = speak(rng, words[5000:5030])
    assert find(scores, words) == [None] * 5000 + spans + [None] * 970


def test_no_frames_or_no_words():
    assert find(np.zeros((0, LETTERS), np.float32), [[2]]) == [None]
    assert find(np.zeros((9, LETTERS), np.float32), []) == []
