"""When a hand's networks run."""

import numpy as np
import pytest

from jegal.keypoints import skeleton
from jegal.tracking.hands import HandTracker
from tests.tracking.puppets import HEAD, ColourNetworks, pose_at

POSE_FRAMES = range(0, 25, 2)


class Networks(ColourNetworks):
    """Its hand is a head long, and is not found in a black picture."""

    def hand(self, frame, region):
        points = super().hand(frame, region)
        points[:, 1] += np.linspace(0, HEAD, skeleton.HAND_POINTS)
        return points if frame.any() else None


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (144, 256, 3), np.uint8)


def follow(picture, nose=lambda now: (60, 30)):
    networks, hand = Networks(hands=True), HandTracker(0)
    for now in POSE_FRAMES:
        hand.update(networks, picture(now), now, pose_at(*nose(now)), HEAD)
    return hand.points, networks.calls


def test_a_hand_that_moves_is_located_and_measured_with_every_pose():
    points, calls = follow(noise, lambda now: (20 + 5 * now, 30))
    assert list(points) == list(POSE_FRAMES)
    assert calls["hand"] == calls["hand_region"] == len(POSE_FRAMES)


def test_fingers_that_move_are_measured_in_a_region_that_follows_the_arm():
    points, calls = follow(noise, lambda now: (60 + now / 4, 30))
    assert [hand[0, 0] for hand in points.values()] == pytest.approx(
        [60 + now / 4 + 0.6 * HEAD for now in POSE_FRAMES]
    )
    assert calls["hand_region"] == 3


def test_a_still_hand_is_measured_half_as_often():
    points, calls = follow(lambda now: noise(0))
    assert list(points) == list(POSE_FRAMES[::2])
    assert calls["hand"] == len(points)


def test_a_still_hand_is_kept_until_it_is_hidden_and_is_found_again():
    points, _ = follow(lambda now: noise(0) * (not 4 <= now < 10))
    assert list(points) == [0, 2, 14, 18, 22, 24]


def test_a_hand_outside_the_picture_is_not_looked_for():
    assert follow(noise, lambda now: (60, 110)) == ({}, {})
