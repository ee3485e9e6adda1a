from itertools import permutations

import av
import numpy as np
import pytest
from scipy.signal import resample_poly

import jegal
from jegal.errors import JegalError
from jegal.inference.synchrony import open_synchrony
from jegal.media.audio import read_audio, write_wav
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.media.retiming import copy_with_sound_earlier
from jegal.media.video import read_frames
from jegal.sync import offset
from jegal.sync.estimate import Cue, estimate_offset
from tests.syncing import Speakers

pytestmark = pytest.mark.slow

KEYPOINTS, AUDIO = Speakers([200], 750).data["200"]


def later(audio, frames):
    """As a recording whose sound is `frames` late would hold it."""
    samples = frames * SAMPLES_PER_FRAME
    return np.pad(audio, (max(0, samples), 0))[max(0, -samples) :]


@pytest.fixture(scope="module")
def model(sync_model_folder):
    return jegal.load(sync_model_folder)


@pytest.mark.parametrize("late", [-47, -13, -1, 0, 1, 8, 25])
def test_the_offset_is_found_to_the_frame_and_is_positive_when_the_sound_is_late(model, late):
    found = model.sync(KEYPOINTS, later(AUDIO, late))
    assert (found.frames, found.searched_frames) == (late, 50)
    assert found.confidence > 0.99


def test_the_speaker_is_found_beside_a_larger_listener(model):
    listener = Speakers([201], 750).data["201"][0]
    listener = listener * [3, 3, 1] + [3000, 0, 0] * (listener[..., 2:] > 0)
    assert model.sync(np.stack([listener, KEYPOINTS], 1), later(AUDIO, 8)).frames == 8


def test_other_sound_silence_still_hands_and_an_offset_out_of_reach_cannot_be_told(
    model, sync_model_folder
):
    people = Speakers(range(200, 212), 750).data.values()
    synchrony = open_synchrony(sync_model_folder)
    seen = [
        (synchrony.encode_motion(moves), synchrony.encode_audio(audio)) for moves, audio in people
    ]
    unrelated = [
        estimate_offset([Cue([(0, a[0])], b[1])], None, 50) for a, b in permutations(seen, 2)
    ]
    assert np.mean([found.frames is not None for found in unrelated]) < 0.05
    assert model.sync(KEYPOINTS, np.zeros_like(AUDIO)).frames is None
    assert model.sync(KEYPOINTS[[0] * 750], AUDIO).frames is None
    assert model.sync(KEYPOINTS, later(AUDIO, 90)).frames is None
    assert model.sync(KEYPOINTS, later(AUDIO, 90), reach_frames=100).frames == 90


def test_a_short_clip_gets_a_narrower_search_and_is_told_so(sync_model_folder, cli, tmp_path):
    for frames in (120, 20):
        np.save(tmp_path / "short.npy", KEYPOINTS[:frames])
        write_wav(tmp_path / "short.wav", AUDIO[: frames * SAMPLES_PER_FRAME])
        done = cli("sync", sync_model_folder, "short.npy", "--audio", "short.wav")
        assert f"only ±{frames // 4} frames were searched" in done.err
    assert done.out.startswith("Cannot tell")


def test_mistakes_are_named(model, sync_model_folder, cli):
    with pytest.raises(JegalError, match="no sound"):
        model.sync(KEYPOINTS)
    with pytest.raises(JegalError, match=r"shape \[75\]"):
        model.sync(KEYPOINTS[..., 0], AUDIO)
    assert "does not exist" in cli("sync", sync_model_folder, "none.mp4", status=2).err
    refused = cli("embed", sync_model_folder, "--text", "big", "--out", "a.npz", status=2)
    assert "GestSync model" in refused.err


def video_packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize(
    ("name", "suffix", "frames"),
    [
        ("videos/offset_0.mp4", ".mp4", 10),
        ("videos/offset_0.mp4", ".mov", -7),
        ("talks/seth_2869.mp4", ".mp4", -12),
        ("videos/rotated_variable_rate.mp4", ".mov", 5),
    ],
)
def test_a_corrected_copy_has_the_same_pictures_and_moved_sound(
    shared, tmp_path, name, suffix, frames
):
    source, copy = shared / "data" / name, tmp_path / f"copy{suffix}"
    copy_with_sound_earlier(source, copy, suffix, frames)
    assert video_packets(copy) == video_packets(source)
    np.testing.assert_array_equal(*(list(read_frames(p, 20, 22)) for p in (source, copy)))
    before, after = (read_audio(path).astype(float) for path in (source, copy))
    lag = np.correlate(before[:40_000], after[12_000:28_000], "valid").argmax() - 12_000
    assert lag / SAMPLES_PER_FRAME == pytest.approx(frames, abs=0.1)


def test_frames_that_were_trimmed_away_do_not_come_back(shared, tmp_path):
    with pytest.raises(JegalError, match="trimmed away"):
        copy_with_sound_earlier(shared / "data/videos/offset_0.mp4", tmp_path / "a", ".mkv", 3)


def test_a_wav_beside_the_recording_is_its_sound(sync_model_folder, cli, tmp_path):
    np.save(tmp_path / "talk.npy", KEYPOINTS)
    write_wav(tmp_path / "talk.wav", later(AUDIO, 7))
    assert cli("sync", sync_model_folder, "talk.npy").out.startswith("Offset +7 frames")


def test_keypoints_at_24_frames_a_second_are_not_taken_for_an_offset(model):
    slower = KEYPOINTS[np.round(np.arange(720) * 25 / 24).astype(int)]
    with pytest.raises(JegalError, match="--fps 24"):
        model.sync(slower, AUDIO)
    assert model.sync(slower, AUDIO, fps=24).frames == 0


def test_keypoints_are_judged_where_somebody_is_in_view(model):
    entering = np.concatenate([np.full((3110, 75, 3), np.nan, np.float32), KEYPOINTS])
    entering[3400:3500] = 0
    found = model.sync(entering, later(AUDIO, 3110 + 4))
    assert (found.frames, found.watched_frames) == (4, 650)
    with pytest.raises(JegalError, match="no person"):
        model.sync(0 * KEYPOINTS, AUDIO)


def test_a_drift_of_one_percent_over_a_minute_is_found(model):
    keypoints, audio = Speakers([202], 1500).data["202"]
    found = model.sync(keypoints, resample_poly(audio.astype(float), 101, 100).astype(np.int16))
    assert (found.frames, found.drifts) == (None, True)
    assert found.drift_percent == pytest.approx(1, abs=0.2)


def test_the_end_of_a_long_recording_must_have_the_offset_of_its_start(model, monkeypatch):
    monkeypatch.setattr(offset, "_START_FRAMES", 750)
    keypoints, audio = Speakers([203], 750).data["203"]
    video = np.concatenate([KEYPOINTS, np.zeros((2000, 75, 3), np.float32), keypoints])

    def found(ending, late):
        sound = np.concatenate([AUDIO, later(ending, 2000 + late)])
        return model.sync(video, sound[: len(video) * SAMPLES_PER_FRAME])

    assert (found(audio, 0).frames, found(audio, 0).watched_frames) == (0, 1500)
    slow = found(audio, 11)
    assert (slow.frames, slow.drifts, slow.drift_percent) == (None, True, 0.4)
    unrelated = found(AUDIO, 0)
    assert (unrelated.frames, unrelated.best_guess_frames) == (None, 0)
    assert "the end does not confirm" in unrelated.reason


def test_a_sound_that_ends_long_before_the_picture_still_has_an_offset(model, monkeypatch):
    monkeypatch.setattr(offset, "_START_FRAMES", 750)
    # Only a sound from another file must be as long as the picture, and not a video's own.
    monkeypatch.setattr("jegal.recordings.lengths.agree", lambda *_: True)
    assert model.sync(np.tile(KEYPOINTS, (5, 1, 1)), later(AUDIO, 8), fps=25).frames == 8
