import numpy as np
import pytest
from scipy import stats

from jegal.metrics.intervals import bootstrap_interval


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
