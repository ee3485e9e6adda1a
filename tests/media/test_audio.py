import numpy as np
import pytest

from jegal.media.audio import read_audio, write_wav
from tests.media.recordings import Sound, beep, beep_frame, flash, write


def noise(samples, channels=1):
    return np.random.default_rng(0).integers(-9000, 9000, (samples, channels), dtype=np.int16)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples)


def test_any_part_of_a_wav_comes_back_bit_exact(tmp_path):
    samples = noise(100_001)[:, 0]
    write_wav(tmp_path / "a.wav", samples)
    assert np.array_equal(read_audio(tmp_path / "a.wav"), samples)
    for first, stop in np.random.default_rng(1).integers(0, 200, (30, 2)).tolist():
        part = read_audio(tmp_path / "a.wav", first, stop)
        assert part.dtype == np.int16
        assert np.array_equal(part, samples[first * 640 : stop * 640])


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac")])
def test_a_resampled_part_equals_the_whole(tmp_path, name, codec):
    sound = Sound([(0, noise(6 * 44_100, 2))], 44_100, "stereo", codec)
    path = write(tmp_path / name, sounds=[sound])
    assert np.array_equal(read_audio(path, 83, 120), read_audio(path)[83 * 640 : 120 * 640])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.webm", "libopus")]
)
def test_seeking_in_compressed_sound_keeps_the_time(tmp_path, name, codec):
    path = write(tmp_path / name, sounds=[Sound([(0, beep(6, 4, 48_000))], 48_000, codec=codec)])
    assert beep_frame(read_audio(path)) == pytest.approx(100, abs=0.3)
    assert beep_frame(read_audio(path, 90)) == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(("rate", "layout", "channels"), [(96_000, "stereo", 2), (8000, "5.1", 6)])
def test_any_rate_and_layout_becomes_16_khz_mono(tmp_path, rate, layout, channels):
    path = write(
        tmp_path / "a.wav", sounds=[Sound([(0, beep(1, 0, rate, channels))], rate, layout)]
    )
    samples = read_audio(path)
    assert samples.shape == (16_000,)
    assert pitch(samples) == 440
    assert samples.max() == pytest.approx(8000, rel=0.05)


def test_speech_on_the_centre_channel_alone_is_heard(tmp_path):
    centre = beep(1, 0, channels=6) * np.array([0, 0, 1, 0, 0, 0], np.int16)
    samples = read_audio(write(tmp_path / "a.wav", sounds=[Sound([(0, centre)], layout="5.1")]))
    assert samples.max() > 2000


@pytest.mark.parametrize(("default", "hertz"), [(0, 300), (1, 700)])
def test_the_default_track_is_read(tmp_path, default, hertz):
    sounds = [Sound([(0, beep(1, 0, hertz=tone))]) for tone in (300, 700)]
    sounds[default].default = True
    assert pitch(read_audio(write(tmp_path / "a.mkv", sounds=sounds))) == hertz


def test_silence_fills_a_late_start_and_a_gap(tmp_path):
    sound = Sound([(1, beep(1, 0)), (3, beep(1, 0))])
    path = write(tmp_path / "a.mkv", flash(np.arange(150) / 25, 0), [sound])
    assert read_audio(path).reshape(4, -1).any(axis=1).tolist() == [False, True, False, True]
    assert beep_frame(read_audio(path, 55, 90)) == pytest.approx(20, abs=0.1)
    assert len(read_audio(path, 110, 150)) == 0


def test_a_sound_clock_that_runs_fast_does_not_drift(tmp_path):
    blocks = [(second, beep(1.01, 0 if second >= 20 else 2)) for second in range(22)]
    path = write(tmp_path / "a.mkv", sounds=[Sound(blocks)])
    assert beep_frame(read_audio(path)) == pytest.approx(500, abs=0.5)


def test_no_audio_stream_is_none(tmp_path):
    assert read_audio(write(tmp_path / "a.mp4", flash([0, 0.04], 0))) is None
