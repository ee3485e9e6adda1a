"""The turn rule on synthetic scores, with no model."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from jegal.diarisation.turn_taking import evidence, speaker_probabilities

FRAMES = 3000
TRUTH = np.repeat([0, 1, 2, 0, 1], FRAMES // 5)  # 2 is out of view
ALWAYS = np.ones(FRAMES, bool)


def agreements(rng, lead):
    """[T, 1 + shifts], with luck that lasts a few frames, and poses that suit every sound."""
    scores = uniform_filter1d(rng.standard_normal((FRAMES, 51)), 5, axis=0)
    scores[:, 0] += lead
    return scores + rng.standard_normal((FRAMES, 1))


def chances_of(people):
    found = [evidence(scores[:, 0], scores[:, 1:], ALWAYS) for scores in people]
    return speaker_probabilities(np.stack(found, axis=1), ALWAYS)


@pytest.mark.parametrize("lead", [0.4, 2.0])
def test_turns_are_found_whatever_the_scale_of_a_person_s_scores(lead):
    rng = np.random.default_rng(0)
    first, second = (agreements(rng, lead * (person == TRUTH)) for person in (0, 1))
    probabilities = chances_of([first, second])
    assert (probabilities.argmax(1) == TRUTH).mean() > 0.95
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(
        chances_of([0.01 * first + 0.9, second - 3]), probabilities, atol=1e-6
    )
    np.testing.assert_allclose(chances_of([second, first]), probabilities[:, [1, 0, 2]], atol=1e-6)


def test_chance_alone_seldom_names_anyone():
    rngs = [np.random.default_rng(seed) for seed in range(6)]
    named = [chances_of([agreements(rng, 0) for _ in range(2)])[:, :2] >= 0.7 for rng in rngs]
    assert np.mean(np.any(named, axis=2)) < 0.05


def test_without_sound_to_compare_there_is_no_evidence():
    assert not evidence(np.ones(9), np.full((9, 50), np.nan), np.ones(9, bool)).any()
    np.testing.assert_allclose(speaker_probabilities(np.zeros((9, 1)), np.ones(9, bool)), 0.5)
