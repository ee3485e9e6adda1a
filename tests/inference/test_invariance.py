"""A synthetic speaker's embeddings hardly depend on how their keypoints were saved."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import jegal
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.recordings.synthetic import monologue, new_speaker

FRAMES = 300
seeds = pytest.mark.parametrize("seed", range(4))


@pytest.fixture(
    scope="module", params=["model_folder", pytest.param("demo_model", marks=pytest.mark.slow)]
)
def model(request):
    return jegal.load(request.getfixturevalue(request.param), "float32")


def speaker(seed):
    rng = np.random.default_rng([14, seed])
    return monologue(new_speaker(rng), rng, FRAMES).keypoints, rng


def cosines(model, points, changed, **options):
    """For each frame but the last few, which a lower rate may not reach."""
    both = model.embed(points).gesture, model.embed(changed, **options).gesture
    return np.einsum("td,td->t", *(vectors[: FRAMES - 3] for vectors in both))


def at_rate(points, rate):
    return CubicSpline(np.arange(FRAMES) / 25, points)(np.arange(0, (FRAMES - 1) / 25, 1 / rate))


@pytest.mark.parametrize(("seed", "rate"), list(enumerate([15, 24, 29.97, 50, 77.3, 120])))
def test_the_rate(model, seed, rate):
    points, _ = speaker(seed)
    changed = at_rate(points, rate).clip(None, [np.inf, np.inf, 1])
    assert cosines(model, points, changed, fps=rate).mean() > 0.95


def test_a_rate_that_is_read_wrongly_does_change_them(model):
    points, _ = speaker(0)
    assert cosines(model, points, at_rate(points, 30).clip(None, [np.inf, np.inf, 1])).mean() < 0.9


@seeds
def test_the_units_and_the_origin(model, seed):
    points, rng = speaker(seed)
    scale, changed = 10 ** rng.uniform(-2, 2), points.copy()
    changed[..., :2] = scale * (points[..., :2] + rng.uniform(-3000, 3000, 2)) * points[..., 2:]
    assert cosines(model, points, changed).min() > 0.95


@seeds
def test_the_order_of_the_layout(model, seed, tmp_path):
    points, rng = speaker(seed)
    order = rng.permutation(len(MEDIAPIPE))
    (names := tmp_path / "joints.txt").write_text("\n".join(MEDIAPIPE[n] for n in order))
    assert cosines(model, points, points[:, order], layout=names, fps=25).min() > 0.95


@seeds
def test_a_shoulder_that_is_lost_in_a_fifth_of_the_frames(model, seed):
    points, rng = speaker(seed)
    run, changed = (1, 5, 20, 60)[seed], points.copy()
    lost = (rng.permutation(FRAMES // run) < FRAMES // run // 5).repeat(run)
    changed[lost, MEDIAPIPE.index(rng.choice(["left_shoulder", "right_shoulder"]))] = 0
    found = cosines(model, points, changed)
    lost = lost[: len(found)]
    assert found[lost].mean() > 0.95
    assert found[~lost].mean() > 0.99
