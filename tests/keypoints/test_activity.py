import numpy as np
import pytest

from jegal.keypoints import skeleton
from jegal.keypoints.activity import active_spans, gesture_speed
from jegal.keypoints.layouts import MEDIAPIPE, select, unnamed
from jegal.settings import PreprocessSettings
from tests.tracking.puppets import pose_at

WRIST = skeleton.WRISTS.start


def standing(frames):
    return select(np.tile(pose_at(400, 100, head=100), (frames, 1, 1)), MEDIAPIPE[:33], MEDIAPIPE)


def performance(frames, *strokes, seed=0):
    """A person with shoulders 160 pixels wide and jittering points, who waves during `strokes`."""
    keypoints = standing(frames)
    keypoints[..., :2] += np.random.default_rng(seed).normal(0, 0.7, (frames, 75, 2))
    for first, stop in strokes:
        keypoints[first:stop, WRIST, 1] += 40 * np.sin(np.arange(stop - first) * 2 * np.pi / 25)
    return keypoints


def test_a_long_rest_is_dropped_and_a_short_one_kept():
    spans = active_spans(
        performance(600, (0, 100), (175, 250), (500, 600)), PreprocessSettings().min_activity
    )
    np.testing.assert_allclose(spans, [(0, 265), (485, 600)], atol=10)


def test_speed_is_in_shoulder_widths_a_second():
    keypoints = standing(50)
    keypoints[:, WRIST, 0] += np.arange(50) * 160 / 25
    np.testing.assert_allclose(gesture_speed(keypoints), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("points", "layout"), [(slice(None), MEDIAPIPE), (slice(11, 19), unnamed(8))]
)
@pytest.mark.parametrize("seed", range(5))
def test_units_and_position_do_not_matter(points, layout, seed):
    keypoints = performance(400, (150, 250), seed=seed)[:, points]
    scale = 10 ** np.random.default_rng(seed).uniform(-3, 3)
    spans = active_spans(keypoints, PreprocessSettings().min_activity, layout)
    np.testing.assert_allclose(spans, [(135, 265)], atol=10)
    assert (
        active_spans(
            keypoints * (scale, scale, 1) + (7, -3, 0), PreprocessSettings().min_activity, layout
        )
        == spans
    )


@pytest.mark.parametrize("hidden", [0.1, np.nan])
def test_points_that_are_not_seen_make_no_gesture(hidden):
    keypoints = performance(300, (0, 300))
    keypoints[:, WRIST] *= hidden
    assert active_spans(keypoints, PreprocessSettings().min_activity) == []


def test_a_threshold_of_zero_keeps_everything():
    assert active_spans(performance(300), 0) == [(0, 300)]
    assert active_spans(np.zeros((300, 75, 3)), 0) == [(0, 300)]


def test_a_clip_too_short_for_a_long_rest_is_kept():
    assert active_spans(performance(3), PreprocessSettings().min_activity) == [(0, 3)]
    assert active_spans(np.zeros((0, 75, 3)), PreprocessSettings().min_activity) == []
