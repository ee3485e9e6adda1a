"""Files of clips that were joined end to end."""

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.media.audio import read_audio
from jegal.media.retiming import check_copy
from jegal.media.video import probe, read_frames
from tests.media.recordings import Sound, beep, beep_frame, flash, flash_frame, write

WRAP = 2**33 / 90_000


def clip(path, start, seconds=3, rate=48_000, has_sound=True, options=None):
    """The bytes of a clip that turns white, and starts to beep, after a second."""
    codec = "mpeg2video" if path.suffix == ".vob" else "libx264"
    pictures = flash(start + np.arange(25 * seconds) / 25, start + 1)
    sounds = [Sound([(start, beep(seconds, 1, rate))], rate, codec="mp2")] * has_sound
    return write(path, pictures, sounds, codec, options=options).read_bytes()


def joined(path, *starts):
    path.write_bytes(b"".join([clip(path, start) for start in starts]))
    return path


def assert_whole_and_in_step(path, clips):
    frames, samples = np.stack(list(read_frames(path))), read_audio(path)
    assert len(frames) == probe(path).frames == pytest.approx(75 * clips, abs=clips)
    flashes = np.flatnonzero(np.diff(frames.mean(axis=(1, 2, 3))) > 128) + 1
    assert len(flashes) == clips
    for moment in flashes:
        assert beep_frame(samples[(moment - 10) * 640 :]) == pytest.approx(10, abs=0.7)
    for first, stop in np.sort(np.random.default_rng(0).integers(0, 80 * clips, (6, 2))).tolist():
        part = list(read_frames(path, first, stop))
        assert np.array_equal(np.reshape(part, (-1, 48, 64, 3)), frames[first:stop])
        # The sound's decoder dithers, so it depends a little on where it started.
        heard = read_audio(path, first, stop)
        np.testing.assert_allclose(heard, samples[first * 640 : stop * 640], atol=2)


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.vob"])
@pytest.mark.parametrize("starts", [(1, 1), (1, 600), (600, 1, 2, 80_000)])
def test_joined_clips_are_read_whole(tmp_path, name, starts):
    assert_whole_and_in_step(joined(tmp_path / name, *starts), len(starts))


def test_the_clocks_own_wrap_is_no_join(tmp_path):
    assert_whole_and_in_step(joined(tmp_path / "a.ts", 1, round(WRAP) - 2), 2)


def test_clips_may_differ_in_their_sound(tmp_path):
    path = tmp_path / "a.ts"
    path.write_bytes(clip(path, 1, has_sound=False) + clip(path, 1) + clip(path, 1, rate=32_000))
    assert probe(path).has_audio
    assert beep_frame(read_audio(path)) == pytest.approx(100, abs=1)
    assert beep_frame(read_audio(path, 160)) == pytest.approx(16, abs=1)


def test_clips_may_number_their_streams_differently(tmp_path):
    path = tmp_path / "a.ts"
    path.write_bytes(clip(path, 1) + clip(path, 1, options={"mpegts_start_pid": "512"}))
    assert_whole_and_in_step(path, 2)


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
@pytest.mark.parametrize("has_sound", [True, False])
def test_a_long_still_keeps_its_length(tmp_path, name, has_sound):
    times = np.r_[np.arange(5), 375 + np.arange(20)] / 25
    sounds = [Sound([(0, beep(16, 0))], codec="mp2")] * has_sound
    path = write(tmp_path / name, flash(times, times[-1]), sounds)
    assert flash_frame(read_frames(path)) == pytest.approx(394, abs=1)


def test_a_file_that_is_replaced_is_scanned_again(tmp_path):
    assert probe(joined(tmp_path / "a.ts", 1, 1)).frames == pytest.approx(150, abs=2)
    assert probe(joined(tmp_path / "a.ts", 1)).frames == pytest.approx(75, abs=1)


def test_a_corrected_copy_is_refused(tmp_path):
    with pytest.raises(JegalError, match="joined clips"):
        check_copy(joined(tmp_path / "a.ts", 1, 1), ".mkv")
