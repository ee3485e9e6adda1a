from itertools import product

import numpy as np

from jegal.diarisation.markov import forward_backward


def test_it_equals_a_sum_over_every_path():
    rng, steps, states = np.random.default_rng(0), 5, 3
    log_odds, changes = 3 * rng.standard_normal((steps, states)), rng.random(steps)
    priors = rng.dirichlet(np.ones(states), steps)
    expected = np.zeros((steps, states))
    for path in map(np.array, product(range(states), repeat=steps)):
        drawn = priors[range(steps), path]
        moves = changes[1:] * drawn[1:] + (1 - changes[1:]) * (np.diff(path) == 0)
        expected[range(steps), path] += (
            drawn[0] * moves.prod() * np.exp(log_odds[range(steps), path].sum())
        )
    probabilities, fits = forward_backward(log_odds, changes, priors)
    np.testing.assert_allclose(probabilities, expected / expected[0].sum())
    np.testing.assert_allclose(fits.sum(), np.log(expected[0].sum()))
