import cv2
import numpy as np
import pytest

from jegal.tracking.shots import number_shots


def picture(seed, size=(320, 180)):
    blotches = np.random.default_rng(seed).integers(0, 256, (6, 10, 3), dtype=np.uint8)
    return cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC)


def cuts(frames):
    return (np.flatnonzero(np.diff([shot for shot, _ in number_shots(frames)])) + 1).tolist()


def with_presenter(backdrop, n, left=200):
    frame = backdrop.copy()
    frame[40:, left : left + 80] = np.roll(picture(9, (80, 140)), n, axis=0)
    return frame


@pytest.mark.parametrize("dimming", [1, 6])
def test_cuts_are_found_in_bright_and_dark_scenes(dimming):
    assert cuts(with_presenter(picture(n // 10), n) // dimming for n in range(30)) == [10, 20]


def test_a_jump_cut_before_a_fixed_backdrop_is_a_cut():
    assert cuts(with_presenter(picture(0), n, 200 if n < 10 else 130) for n in range(20)) == [10]


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_pan_is_no_cut_even_at_a_low_frame_rate(repeats):
    shifts = np.cumsum(np.arange(1, 20)).repeat(repeats)
    assert cuts(np.roll(picture(0), shift, axis=1) for shift in shifts) == []


def test_a_new_slide_beside_the_presenter_is_no_cut():
    frames = [with_presenter(picture(0), n) for n in range(20)]
    for n, frame in enumerate(frames):
        frame[:, :150] = picture(1 + n // 10, (150, 180))
    assert cuts(frames) == []


def test_a_change_of_resolution_is_a_cut():
    assert cuts([picture(0)] * 3 + [picture(0, (640, 360))] * 3) == [3]
