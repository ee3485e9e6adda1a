"""`jegal sync` on folders, with reports and copies."""

import csv
import json

import av
import numpy as np
import pytest

import jegal
from jegal.cli.sync import _sentence
from jegal.media.audio import read_audio, write_wav
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.sync import offset
from tests.sync.test_offset import AUDIO, KEYPOINTS, later


def film(path, audio, frames=750):
    with av.open(str(path), "w") as file:
        picture, sound = file.add_stream("mpeg4", 25), file.add_stream("flac", 16000, layout="mono")
        picture.width = picture.height = 16
        for number in range(frames):
            frame = av.VideoFrame(16, 16, "yuv420p")
            frame.pts = number
            file.mux(picture.encode(frame))
        samples = av.AudioFrame.from_ndarray(audio[None], "s16", "mono")
        samples.sample_rate, samples.pts = 16000, 0
        file.mux([*picture.encode(), *sound.encode(samples), *sound.encode()])


@pytest.fixture
def filmed_speaker(monkeypatch):
    """The synthetic speaker has keypoints and no picture, so they stand in for the tracker's."""
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    monkeypatch.setattr(
        offset, "_watch", lambda model, *_: offset._Watched([(0, model.encode_motion(KEYPOINTS))])
    )


@pytest.mark.slow
def test_a_folder_gives_a_row_for_each_recording_and_python_gives_the_same(
    sync_model_folder, cli, tmp_path, monkeypatch
):
    (talks := tmp_path / "talks").mkdir()
    for name, audio in {"=late": later(AUDIO, 7), "silent": 0 * AUDIO, "soundless": None}.items():
        np.save(talks / f"{name}.npy", KEYPOINTS)
        if audio is not None:
            write_wav(talks / f"{name}.wav", audio)
    printed = json.loads(cli("sync", sync_model_folder, "talks", "--out=r.csv", "--json").out)
    late, silent = printed["recordings"]
    assert (late["offset_frames"], late["drifts"], late["reason"]) == (7, False, None)
    assert silent["offset_frames"] is None
    assert silent["range_frames"][0] <= silent["best_guess_frames"] <= silent["range_frames"][1]
    with (tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["video"], row["offset_frames"]) for row in rows] == [
        ("'=late.npy", "7"), ("silent.npy", ""), ("soundless.npy", ""),
    ]  # fmt: skip
    assert rows[1]["reason"] == silent["reason"]
    assert "no sound" in rows[2]["reason"] == printed["rejected"][0]["reason"]
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    again = jegal.find_offsets(sync_model_folder, talks).recordings
    assert [each.offset.frames for each in again] == [7, None]
    assert again[0].offset == jegal.find_offset(sync_model_folder, talks / "=late.npy")


@pytest.mark.slow
def test_a_copy_is_corrected_and_a_missing_one_fails_the_command(
    sync_model_folder, cli, tmp_path, filmed_speaker
):
    film(tmp_path / "late.mkv", later(AUDIO, 9))
    film(tmp_path / "silent.mkv", 0 * AUDIO)
    first = cli("sync", sync_model_folder, "late.mkv", "--out", "mended.mkv", "--json")
    assert json.loads(first.out)["offset_frames"] == 9
    assert cli("sync", sync_model_folder, "mended.mkv").out.startswith("Offset +0 frames")
    failed = cli("sync", sync_model_folder, "silent.mkv", "--out", "none.mkv", status=2)
    assert "Best guess" in failed.out
    assert "--offset" in failed.err
    both = "late.mkv", "silent.mkv", "--out", "fixed/{name}.mkv", "--out", "report.csv"
    assert "1 of 2 recordings" in cli("sync", sync_model_folder, *both, status=2).err
    assert [file.name for file in (tmp_path / "fixed").iterdir()] == ["late.mkv"]
    assert (tmp_path / "report.csv").exists()
    assert not (tmp_path / "none.mkv").exists()


@pytest.mark.slow
def test_the_jaw_finds_a_real_offset_whatever_the_model_knows(sync_model_folder, shared, tmp_path):
    late = tmp_path / "late.mp4"
    jegal.apply_offset(shared / "data/talks/corden_155.mp4", -20, late)
    found = jegal.find_offset(sync_model_folder, late)
    assert found.evidence == "jaw and gestures"
    assert found.frames == pytest.approx(20, abs=3)


@pytest.mark.parametrize("model", [(), ("released",), ("models:/gestsync@champion",)])
@pytest.mark.parametrize("frames", [5, -5])
def test_a_known_offset_is_applied_without_a_model(cli, tmp_path, model, frames):
    film(tmp_path / "talk.mkv", AUDIO[: 50 * SAMPLES_PER_FRAME], 50)
    done = cli("sync", *model, "talk.mkv", "--offset", frames, "--out", "copy.mkv", "--json")
    assert json.loads(done.out)["offset_frames"] == frames
    first = 20 * SAMPLES_PER_FRAME
    moved = read_audio(tmp_path / "copy.mkv")[first - frames * SAMPLES_PER_FRAME :][:4000]
    np.testing.assert_array_equal(moved, AUDIO[first:][:4000])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.mkv --offset 3", "name a video file with --out"),
        ("a.mkv --offset 500 --out c.mkv", "cannot move by 500"),
        ("typo.mkv b.mkv --offset 3 --out {name}.mp4", "typo.mkv does not exist"),
        ("model a.mkv b.mkv --out c.mkv", "put {name}"),
        ("model a.mkv b.mkv --out {name}.mkv", "would overwrite a.mkv"),
        ("model a.mkv b.mkv --out {name}.r.csv", "holds all recordings"),
        ("model a.mkv b.mkv --audio a.mkv", "one recording"),
        ("model a.mkv --reach 0", "1 to 750"),
        ("model", "name a video"),
    ],
)
def test_mistakes_are_refused_before_a_model_is_opened(cli, tmp_path, arguments, cause):
    for name in ("a.mkv", "b.mkv"):
        film(tmp_path / name, AUDIO[: 10 * SAMPLES_PER_FRAME], 10)
    assert cause in cli("sync", *arguments.split(), status=2).err
    assert not (tmp_path / "c.mkv").exists()


def test_a_confidence_just_under_the_threshold_does_not_read_as_it():
    unsure = jegal.Offset(
        frames=None, best_guess_frames=3, range_frames=(-4, 9), confidence=0.988, reason="faint",
        evidence="gestures", searched_frames=50, watched_frames=500,
    )  # fmt: skip
    assert "confidence 0.98" in _sentence(unsure)
