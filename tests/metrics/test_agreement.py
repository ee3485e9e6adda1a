import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from jegal.metrics.agreement import Comparison, agreement, chance_agreement, kappa, match_events


@pytest.mark.parametrize("seed", range(3))
def test_kappa_is_cohens(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(500) < 0.3
    guess = truth ^ (rng.random(500) < 0.2)
    assert kappa(truth, guess) == pytest.approx(cohen_kappa_score(truth, guess))


def test_events_match_one_to_one_and_only_with_half_in_common():
    truth = [range(0, 10), range(1, 10), range(20, 30)]
    assert match_events(truth, [range(26, 40), range(1, 10)]) == [(range(1, 10), range(1, 10))]


def test_a_missed_event_costs_f1_and_not_boundary_error():
    found = agreement([Comparison(100, [range(10, 30), range(60, 70)], [range(12, 34)])])
    assert (found.event_f1, found.boundary_frames) == (pytest.approx(2 / 3), 3)
    assert agreement([Comparison(10, [], [])]) == (0, 0, None)


def test_perfect_agreement_is_lost_when_the_truth_is_shifted():
    edges = np.sort(np.random.default_rng(0).choice(20_000, 400, replace=False)).reshape(-1, 2)
    events = [range(*edge) for edge in edges]
    same = [Comparison(20_000, events, events)]
    assert agreement(same) == (1, 1, 0)
    assert abs(chance_agreement(same).kappa) < 0.05
