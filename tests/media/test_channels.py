import wave

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.media import channels
from jegal.media.audio import is_silent, read_audio
from tests.media.recordings import Sound, beep, talker, write

VOICE, OTHER = talker(8, 0).round(), talker(8, 1).round()
SILENCE = 0 * VOICE
HISS = np.random.default_rng(2).normal(0, 30, len(VOICE))
TIME_CODE = 12_000 * np.sign(beep(8, 0, hertz=1200)[:, 0])


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr(channels.log, "warning", lambda text, *values: lines.append(text % values))
    return lines


def sound(*signals, **options):
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(signals)]
    return Sound([(0, np.stack(signals, 1).astype(np.int16))], layout=layout, **options)


def unnamed(path, *signals):
    """As a field recorder writes it."""
    with wave.open(str(path), "wb") as file:
        file.setparams((len(signals), 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.stack(signals, 1).astype("<i2").tobytes())
    return path


@pytest.mark.parametrize(
    "signals",
    [
        (VOICE, -VOICE),
        (SILENCE, VOICE),
        (VOICE, HISS),
        (TIME_CODE, VOICE),
        (SILENCE, SILENCE, VOICE),
        (HISS, HISS, HISS, VOICE, HISS, HISS),
        (*[SILENCE] * 10, VOICE, -VOICE),
    ],
    ids=["out of phase", "right only", "hiss", "time code", "third", "fourth of six", "twelve"],
)
def test_the_voice_is_kept(tmp_path, said, signals):
    assert np.array_equal(read_audio(unnamed(tmp_path / "a.wav", *signals)), VOICE)
    assert said == []


@pytest.mark.parametrize("first", [(SILENCE,), (HISS,), (SILENCE, SILENCE), (TIME_CODE, TIME_CODE)])
def test_a_default_track_without_a_voice_is_passed_over(tmp_path, first):
    path = write(tmp_path / "a.mkv", sounds=[sound(*first, default=True), sound(VOICE)])
    assert np.array_equal(read_audio(path), VOICE)


def test_the_choice_is_the_whole_files_and_not_the_ranges(tmp_path):
    late = np.arange(len(VOICE)) > 7 * 16_000
    path = unnamed(tmp_path / "a.wav", VOICE * ~late, OTHER * late)
    parts = [read_audio(path, first, first + 25) for first in range(175, -1, -25)]
    assert np.array_equal(np.concatenate(parts[::-1]), read_audio(path))
    np.testing.assert_allclose(read_audio(path), np.where(late, OTHER, VOICE) / 2, atol=1)


def test_channels_are_counted_over_all_tracks(tmp_path):
    path = write(tmp_path / "a.mkv", sounds=[sound(VOICE, SILENCE), sound(OTHER)])
    for channel, signal in enumerate([VOICE, SILENCE, OTHER], 1):
        assert np.array_equal(read_audio(path, 30, 60, channel), signal[30 * 640 : 60 * 640])
    for wrong in (0, 4):
        with pytest.raises(JegalError, match=f"channels 1 to 3, in 2 sound tracks.*be {wrong}"):
            read_audio(path, channel=wrong)


def test_two_who_talk_at_once_are_not_mixed(tmp_path):
    path = unnamed(tmp_path / "a.wav", VOICE, OTHER)
    with pytest.raises(JegalError, match=r"channels 1 and 2 hold different voices.*--channel"):
        read_audio(path)
    assert np.array_equal(read_audio(path, channel=2), OTHER)


def test_two_who_take_turns_are_both_kept_and_that_is_said_once(tmp_path, said):
    turn = np.arange(len(VOICE)) < 4 * 16_000
    one, other = VOICE * turn, OTHER * ~turn
    path = unnamed(tmp_path / "a.wav", one + other / 5, other + one / 5)
    read_audio(path, 0, 10)
    np.testing.assert_allclose(read_audio(path), 0.6 * (one + other), atol=2)
    assert ["--channel" in line for line in said] == [True]


def test_a_talker_on_another_mono_track_is_not_dropped_unsaid(tmp_path, said):
    path = write(tmp_path / "a.mkv", sounds=[sound(VOICE), sound(OTHER)])
    assert np.array_equal(read_audio(path), VOICE)
    assert "channel 2 holds other sound" in said[0]


@pytest.mark.parametrize(
    "pair",
    [(VOICE, VOICE / 4), (VOICE, np.roll(VOICE, 20)), (VOICE + OTHER / 2, VOICE / 2 + OTHER)],
    ids=["panned", "spaced microphones", "two people"],
)
def test_ordinary_stereo_is_mixed_as_a_player_does(tmp_path, said, pair):
    path = write(tmp_path / "a.wav", sounds=[sound(*pair)])
    np.testing.assert_allclose(read_audio(path), np.mean(pair, axis=0), atol=2)
    assert said == []


def test_surround_sound_is_mixed_whether_or_not_its_channels_are_named(tmp_path, said):
    six = OTHER, OTHER, VOICE, SILENCE, talker(8, 3), talker(8, 4)
    named = read_audio(write(tmp_path / "a.wav", sounds=[sound(*six)]))
    assert np.array_equal(read_audio(unnamed(tmp_path / "b.wav", *six)), named)
    assert np.corrcoef(named, VOICE)[0, 1] > 0.4
    assert said == []


def test_silence_throughout_is_told_from_a_late_sound(tmp_path):
    path = unnamed(tmp_path / "a.wav", SILENCE, VOICE * (np.arange(len(VOICE)) > 120_000))
    assert (is_silent(path), is_silent(path, 1)) == (False, True)
    assert is_silent(unnamed(path, SILENCE, HISS / 30))


def test_surround_sound_with_an_empty_centre_is_not_taken_for_two_talkers(tmp_path, said):
    path = write(tmp_path / "a.wav", sounds=[sound(VOICE, VOICE, SILENCE, SILENCE, OTHER, OTHER)])
    assert np.corrcoef(read_audio(path), VOICE)[0, 1] > 0.6
    assert said == []
