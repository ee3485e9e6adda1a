import numpy as np
import pytest

from jegal.keypoints import skeleton
from jegal.keypoints.layouts import MEDIAPIPE, unnamed
from jegal.keypoints.normalising import normalise
from jegal.recordings.synthetic import monologue, new_speaker

LEFT, RIGHT = range(skeleton.SHOULDERS.start, skeleton.SHOULDERS.stop)


def body(seed):
    """A synthetic speaker who walks a shoulder width sideways."""
    rng = np.random.default_rng(seed)
    speaker = new_speaker(rng)
    keypoints = monologue(speaker, rng, 100).keypoints
    keypoints[..., 0] += np.linspace(0, speaker.shoulders, 100)[:, None]
    return keypoints


def points(keypoints, follow=True, layout=MEDIAPIPE):
    return normalise(keypoints, layout, follow).points


def test_the_origin_follows_the_shoulders_or_stays_at_their_mean():
    followed, fixed = (points(body(0), f)[:, skeleton.SHOULDERS, :2] for f in (True, False))
    np.testing.assert_allclose(followed, np.tile([[0.5, 0], [-0.5, 0]], (100, 1, 1)), atol=0.04)
    np.testing.assert_allclose(fixed.mean(1)[:, 0], np.linspace(-0.5, 0.5, 100), atol=0.04)


@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize(
    "lost", [(0, 0, 0), np.nan, (900, -40, 0.2)], ids=["zero", "NaN", "unsure"]
)
@pytest.mark.parametrize(
    ("frames", "joints"),
    [
        (slice(0, 30), [RIGHT]),
        (slice(40, 60), [LEFT]),
        (slice(40, 60), [LEFT, RIGHT]),
        (slice(None), [LEFT]),
        (slice(None), [RIGHT]),
    ],
)
def test_a_lost_shoulder_moves_neither_the_origin_nor_the_scale(frames, joints, lost, follow):
    whole = body(1)
    hidden = whole.copy()
    hidden[frames, joints] = lost
    np.testing.assert_allclose(points(hidden, follow), points(whole, follow), atol=0.07)


def test_shoulders_that_are_never_seen_together_are_mirrored_about_the_hips():
    whole = body(2)
    hidden = whole.copy()
    hidden[:50, LEFT] = hidden[50:, RIGHT] = 0
    np.testing.assert_allclose(points(hidden), points(whole), atol=0.07)


def test_with_one_shoulder_and_no_midline_the_upper_arm_gives_the_size():
    arm = np.zeros((5, 75, 3))
    arm[:, [LEFT, skeleton.ELBOWS.start]] = [[300, 100, 1], [300, 180, 1]]
    assert normalise(arm, MEDIAPIPE).scale == pytest.approx(100)
    np.testing.assert_allclose(points(arm)[0, skeleton.SHOULDERS], [[0.5, 0, 1], [-0.5, 0, 1]])


def test_frames_with_nobody_stay_empty_and_leave_the_others_alone():
    whole = body(3)
    for follow in (True, False):
        found = points(np.concatenate([whole, np.zeros_like(whole)]), follow)
        np.testing.assert_allclose(found[:100], points(whole, follow), atol=1e-5)
        assert not found[100:].any()
    assert not points(np.zeros((3, 75, 3))).any()


def test_a_hand_without_its_own_wrist_takes_the_arms():
    whole = body(4)
    hidden = whole.copy()
    hidden[:, skeleton.LEFT_HAND.start] = hidden[:, skeleton.RIGHT_HAND] = 0
    found = points(hidden)
    np.testing.assert_array_equal(
        found[:, skeleton.LEFT_HAND.start], found[:, skeleton.WRISTS.start]
    )
    assert not found[:, skeleton.RIGHT_HAND].any()


def test_the_mouth_and_blank_joints_are_always_missing():
    keypoints = body(5)
    keypoints[:, skeleton.MOUTH] = [300, 50, 1]
    found = points(keypoints, layout=MEDIAPIPE[:33] + ("",) * 42)
    assert not found[:, skeleton.MOUTH].any()
    assert not found[:, 33:].any()
    assert found[:, skeleton.UPPER_BODY, 2].all()


def test_points_without_names_are_not_taken_for_shoulders_however_many_there_are():
    keypoints = body(6)
    found = points(keypoints, layout=unnamed(75))
    seen = found[found[..., 2] > 0, :2]
    np.testing.assert_allclose([*seen.mean(0), seen.std()], [0, 0, 1], atol=1e-4)
