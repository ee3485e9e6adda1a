import multiprocessing

import cv2
import numpy as np
import pytest

from jegal.corpus.crops import decode_clip
from jegal.errors import JegalError
from jegal.media import video

FIRST_RELEASE = {"preset": "superfast", "tune": "psnr", "crf": "16"}  # a keyframe every 10 s


def panning(count):
    texture = np.random.default_rng(0).integers(0, 256, (6, 40, 3), dtype=np.uint8)
    picture = cv2.resize(texture, (400, 54), interpolation=cv2.INTER_CUBIC)
    return np.stack([picture[:, shift : shift + 90] for shift in range(count)])


@pytest.mark.parametrize("options", [video._STORED, FIRST_RELEASE])
def test_a_clip_has_the_frames_of_the_whole_track(options, monkeypatch):
    monkeypatch.setattr(video, "_STORED", options)
    data = video.encode_frames(panning(280))
    whole = decode_clip(data, 0, 280)
    difference = whole.astype(int) - np.stack(list(video.decode_frames(data)))
    assert abs(difference.mean()) < 0.1
    assert abs(difference).max() <= 4
    for first, stop in [(0, 1), (24, 26), (25, 60), (113, 238), (249, 251), (250, 280), (279, 280)]:
        np.testing.assert_array_equal(decode_clip(data, first, stop), whole[first:stop])


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda _: b"junk" * 99])
def test_damaged_crops_are_an_error(damage):
    with pytest.raises(JegalError, match="cannot be decoded"):
        decode_clip(damage(video.encode_frames(panning(60))), 30, 60)


def test_black_stays_black():
    assert not decode_clip(video.encode_frames(0 * panning(3)), 1, 3).any()


def test_a_process_that_is_forked_while_opencv_has_threads_can_decode():
    data, threads = video.encode_frames(np.zeros((2, 270, 480, 3), np.uint8)), cv2.getNumThreads()
    cv2.setNumThreads(2)
    try:
        cv2.resize(np.zeros((99, 99, 3), np.uint8), (2000, 2000))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert len(pool.apply_async(decode_clip, (data, 0, 2)).get(timeout=120)) == 2
    finally:
        cv2.setNumThreads(threads)
