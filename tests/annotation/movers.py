"""Synthetic people whose gestures are known."""

import numpy as np

from jegal.keypoints import skeleton

SIDES = {"left": [0], "right": [1], "both": [0, 1]}


def resting(frames, seed=0, jitter=0.3):
    """Keypoints [T, 75, 3] of someone with shoulders 100 pixels apart, and hands in the lap."""
    points = np.zeros((frames, skeleton.POINTS, 3), np.float32)
    joints = [(skeleton.SHOULDERS, 50, 200), (skeleton.ELBOWS, 65, 280), (skeleton.WRISTS, 30, 330)]
    for pair, across, down in joints:
        points[:, pair] = [[400 + across, down, 1], [400 - across, down, 1]]
    noise = np.random.default_rng(seed).normal(0, jitter, (frames, skeleton.POINTS, 2))
    points[..., :2] += noise * points[..., 2:]
    return points


def lift(points, first, heights, hand="left"):
    """Raise wrists by `heights`, in shoulder widths, from frame `first`."""
    for side in SIDES[hand]:
        points[first : first + len(heights), skeleton.WRISTS.start + side, 1] -= 100 * heights
    return first + len(heights)


def ramp(start, end, frames):
    return start + (end - start) * (1 - np.cos(np.linspace(0, np.pi, frames))) / 2


def waving(strokes=3):
    """Ten frames of preparation, strokes of twelve frames each, and ten of retraction."""
    wave = 1 - 0.25 * (1 - np.cos(np.arange(12 * strokes) * np.pi / 6))
    return np.concatenate([ramp(0, 1, 10), wave, ramp(1, 0, 10)])


def story(frames, seed):
    """Keypoints, and the (first, stop, hand) of each of the gestures in them."""
    rng, points, planted, now = np.random.default_rng(seed), resting(frames, seed), [], 40
    while now < frames - 120:
        hand = str(rng.choice(list(SIDES)))
        stop = lift(points, now, waving(rng.integers(2, 5)) * rng.uniform(0.6, 1.2), hand)
        planted.append((now, stop, hand))
        now = stop + int(rng.integers(40, 120))
    return points, planted
