"""The signs of speaking, on synthetic signals."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from jegal.diarisation import cues
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE

FRAMES = 500
ALWAYS = np.ones(FRAMES, bool)


def syllables(rng):
    return gaussian_filter1d(rng.standard_normal(FRAMES), 1)


def jaw_of(sound, lag):
    return np.diff(np.roll(sound, -lag), prepend=0) * 0.02


def standard_score(agreement):
    return agreement.sum() / np.sqrt(len(agreement))


@pytest.mark.parametrize("lag", [-3, 1, 6])
def test_a_jaw_agrees_with_its_own_sound_through_a_camera_s_delay(lag):
    sound = syllables(np.random.default_rng(0))
    assert standard_score(cues.jaw_agreement(jaw_of(sound, lag), sound, 0)) > 10


def test_choosing_the_lag_does_not_favour_a_jaw_that_says_something_else():
    rng = np.random.default_rng(0)
    scores = [
        standard_score(cues.jaw_agreement(jaw_of(syllables(rng), 1), syllables(rng), 0))
        for _ in range(200)
    ]
    assert abs(np.mean(scores)) < 0.25


def test_a_hand_that_passes_the_face_counts_for_little():
    sound, speeds = syllables(np.random.default_rng(0)), np.zeros(FRAMES)
    speeds[sound.argmax() - 1 : sound.argmax() + 1] = 0.2, -0.2
    assert abs(standard_score(cues.jaw_agreement(speeds, sound, 0))) < 1
    assert cues.jaw_rests(speeds).mean() > 0.9
    assert not cues.jaw_rests(jaw_of(sound, 1)).any()


def test_wrists_that_fall_just_before_the_stresses_agree():
    rng = np.random.default_rng(0)
    sound, points = gaussian_filter1d(syllables(rng), 2), np.zeros((FRAMES, 75, 3), np.float32)
    points[:, skeleton.SHOULDERS], points[:, skeleton.WRISTS, 2] = [[1, 0, 1], [0, 0, 1]], 1
    points[:, skeleton.WRISTS, 1] = 0.1 * np.roll(sound, -3).cumsum()[:, None]
    own, other = (
        standard_score(cues.beat_agreement(points, MEDIAPIPE, loud, 0, ALWAYS))
        for loud in (sound, syllables(rng))
    )
    assert own > 6 > 3 > abs(other)


def test_the_scale_of_a_model_s_scores_and_poses_that_suit_any_sound_do_not_matter():
    rng = np.random.default_rng(0)
    scores = uniform_filter1d(rng.standard_normal((FRAMES, 51)), 5, axis=0)
    other = 0.01 * scores + rng.standard_normal((FRAMES, 1))
    plain, scaled = (cues.gesture_agreement(s[:, 0], s[:, 1:], ALWAYS) for s in (scores, other))
    np.testing.assert_allclose(plain, scaled, atol=1e-6)
    assert 0.3 < plain.std() < 0.7  # under 1, as it is correlated over five frames


def test_without_sound_to_compare_there_is_no_agreement():
    assert not cues.gesture_agreement(np.ones(9), np.full((9, 50), np.nan), np.ones(9, bool)).any()
