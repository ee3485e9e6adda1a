import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from jegal.metrics.intervals import bootstrap_interval, median_interval
from jegal.metrics.ranking import roc_area_terms


def test_the_interval_is_seeded_and_agrees_with_scipy():
    values = np.random.default_rng(1).exponential(size=1500)
    theirs = stats.bootstrap([values], np.mean, method="percentile", n_resamples=2000, rng=2)
    assert bootstrap_interval(values) == bootstrap_interval(values)
    assert bootstrap_interval(values) == pytest.approx(theirs.confidence_interval, abs=0.006)


def test_copies_within_a_group_do_not_narrow_the_interval():
    values = np.random.default_rng(1).random(30) < 0.4
    copies, recordings = values.repeat(20), np.char.mod("talk %02d", np.arange(30)).repeat(20)
    assert bootstrap_interval(copies, recordings) == pytest.approx(bootstrap_interval(values))
    assert np.ptp(bootstrap_interval(copies)) < np.ptp(bootstrap_interval(values)) / 3


def test_the_interval_of_a_median_agrees_with_scipy():
    values = np.random.default_rng(1).exponential(size=300)
    theirs = stats.bootstrap([values], np.median, method="percentile", n_resamples=2000, rng=2)
    assert median_interval(values) == pytest.approx(theirs.confidence_interval, abs=0.02)


def test_the_terms_of_the_roc_area_give_its_value_and_its_interval():
    def area(labels, scores):
        return stats.mannwhitneyu(scores[labels], scores[~labels], method="asymptotic")[0] / (
            labels.sum() * (~labels).sum()
        )

    rng = np.random.default_rng(1)
    labels = rng.random(400) < 0.3
    scores = (rng.normal(size=400) + labels).round()
    terms = roc_area_terms(scores, labels)
    assert terms.mean() == pytest.approx(roc_auc_score(labels, scores))
    areas = [area(labels[drawn], scores[drawn]) for drawn in rng.integers(400, size=(400, 400))]
    assert bootstrap_interval(terms) == pytest.approx(np.percentile(areas, (2.5, 97.5)), abs=0.01)
