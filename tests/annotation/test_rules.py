import numpy as np
import pytest

from jegal.annotation.measures import measure
from jegal.annotation.phases import find_gestures
from jegal.annotation.wrists import Wrists
from jegal.keypoints import skeleton
from tests.annotation.movers import lift, ramp, resting, story, waving


def gestures(points):
    return find_gestures(Wrists.of(points))


@pytest.mark.parametrize("seed", range(5))
def test_planted_gestures_are_found_with_their_edges_and_hands(seed):
    points, planted = story(1500, seed)
    found = gestures(points)
    assert [each.hand for each in found] == [hand for *_, hand in planted]
    for each, (first, stop, _) in zip(found, planted, strict=True):
        assert (each.frames.start, each.frames.stop) == pytest.approx((first, stop), abs=6)
        assert first + 4 <= each.stroke.start < each.stroke.stop <= stop - 4


@pytest.mark.parametrize("jitter", [0, 0.5, 2])
def test_rest_has_no_gesture_however_the_tracker_jitters_or_the_body_sways(jitter):
    points = resting(1000, jitter=jitter)
    points[..., 0] += 80 * np.sin(np.arange(1000) / 15)[:, None] * points[..., 2]
    points[500, skeleton.WRISTS.start, 1] -= 150  # a glitch
    assert not gestures(points)


def test_a_clip_that_is_almost_all_gesture():
    points = resting(80)
    lift(points, 6, waving(4), "both")
    (found,) = gestures(points)
    assert (found.frames.start, found.frames.stop) == pytest.approx((6, 74), abs=4)


def test_a_beat_from_a_raised_hand_has_its_apex_at_the_bottom():
    points = resting(80)
    lift(points, 0, np.r_[np.full(30, 1.5), ramp(1.5, 0.6, 7), ramp(0.6, 1.5, 7), np.full(36, 1.5)])
    (found,) = gestures(points)
    assert (found.hand, found.apex) == ("left", pytest.approx(36.5, abs=1))


def test_a_hold_parts_two_gestures_and_is_measured():
    points, wave = resting(300), waving(3)
    lift(points, 100, np.r_[wave[:-10], np.ones(25), wave[10:]], "right")
    wrists = Wrists.of(points)
    first, second = (measure(wrists, each, "person 1") for each in find_gestures(wrists))
    assert first.end == second.start
    assert (first.holds, second.holds) == (1, 0)
    assert first.hold_seconds == pytest.approx(1, abs=0.2)
    assert (first.size, first.height) == pytest.approx((1, -0.3), abs=0.06)
    assert first.submovements == 7
    assert first.peak_speed == pytest.approx(25 * np.pi / 18, rel=0.15)


def test_a_hand_that_is_out_of_view_does_not_gesture_as_it_returns_elsewhere():
    points = resting(300)
    points[150:, skeleton.WRISTS.start, 0] += 60
    points[100:150, skeleton.WRISTS.start] = 0
    assert not gestures(points)


@pytest.mark.parametrize("seed", range(30))
def test_any_movement_gives_gestures_in_order_that_hold_their_strokes(seed):
    rng = np.random.default_rng(seed)
    points = resting(int(rng.integers(1, 400)), seed)
    steps = rng.normal(0, 12, (len(points), 2, 2)) * (
        rng.random((len(points), 2, 1)) < rng.random()
    )
    points[:, skeleton.WRISTS, :2] += steps.cumsum(axis=0)
    points[rng.random(points.shape[:2]) < 0.3 * rng.random()] = 0
    first = reached = int(rng.integers(500))
    for each in find_gestures(Wrists.of(points, first)):
        assert reached <= each.frames.start <= each.stroke.start <= each.apex
        assert each.apex < each.stroke.stop <= each.frames.stop <= first + len(points)
        reached = each.frames.stop
