from itertools import combinations

import numpy as np
import pytest

from jegal.metrics.ranking import accuracies_among, rank, within_rank
from jegal.metrics.spotting import spotted, word_probabilities


def recall_at(scores, ranks):
    return [within_rank(rank(scores), k).mean() for k in ranks]


def accuracy_among(scores, negatives, choices):
    return accuracies_among(scores, negatives, choices).mean()


def test_perfect_scores_win_and_constant_ones_get_chance():
    everyone = np.ones((40, 40), bool)
    assert recall_at(np.eye(40), (1, 10)) == [1, 1]
    assert accuracy_among(np.eye(40), everyone, 6) == 1
    assert recall_at(np.ones((40, 40)), (1, 10, 50)) == pytest.approx([1 / 40, 1 / 4, 1])
    assert accuracy_among(np.ones((40, 40)), everyone, 6) == pytest.approx(1 / 6)


@pytest.mark.parametrize("seed", range(5))
def test_accuracy_is_the_mean_over_every_draw_of_negatives(seed):
    rng = np.random.default_rng(seed)
    scores, speakers = rng.integers(0, 3, (8, 8)).astype(float), np.arange(8) // 2
    negatives, shares = speakers[:, None] != speakers, []
    for query, row in enumerate(scores):
        for drawn in combinations(row[negatives[query]], 3):
            shares.append((row[query] >= max(drawn)) / (1 + drawn.count(row[query])))
    assert accuracy_among(scores, negatives, 4) == pytest.approx(np.mean(shares))


@pytest.mark.parametrize(("peak", "hit"), [(20, 0), (21, 1), (43, 1), (44, 0)])
def test_a_word_is_spotted_within_nine_frames_of_where_it_is_spoken(peak, hit):
    words = np.eye(2)
    frames = np.tile(words[1], (60, 1))
    frames[peak] = words[0]
    assert spotted(word_probabilities(frames, words), np.array([[30, 35], [0, 60]]))[0] == hit


def test_an_unsure_peak_is_no_hit():
    shares = word_probabilities(np.ones((10, 3)) / 3**0.5, np.eye(3))
    assert not spotted(shares, np.array([[0, 10]] * 3)).any()


def test_a_score_that_is_not_a_number_never_wins():
    assert recall_at(np.full((4, 4), np.nan), (1, 3)) == [0, 0]
