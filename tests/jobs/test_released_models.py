"""The released checkpoints' stand-ins, through the commands and the public Python names."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.numpy import load_file

import jegal
from jegal.cluster.session import ray_session
from jegal.media.audio import read_audio
from jegal.media.clips import with_sound, write_clip
from jegal.media.video import read_frames
from tests.small import tiny_options, write_manifest
from tests.stand_ins import expected, masked_sample, relative_error, stand_in, write_checkpoints

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkpoints(shared, tmp_path_factory):
    return write_checkpoints(shared, tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture(scope="module")
def workspace(checkpoints, tmp_path_factory):
    from jegal.cli import main

    folder, (gestsync, heads) = tmp_path_factory.mktemp("released"), checkpoints
    files = [f"--gestsync={gestsync}", f"--jegal={heads}"]
    assert main(["import-released", *files, f"--workspace={folder}"]) == 0
    return folder


@pytest.fixture
def mirror(checkpoints, tmp_path_factory, monkeypatch):
    """The stand-ins behind a local server, and an empty cache."""
    handler = partial(SimpleHTTPRequestHandler, directory=checkpoints[0].parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("JEGAL_RELEASED_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("JEGAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def test_released_spots_in_an_empty_folder_and_matches_the_authors_program(
    shared, mirror, cli, tmp_path, monkeypatch
):
    wanted, sample = expected(shared), shared / "data/cropped"
    pictures, sound = read_frames(sample / "sample2.avi"), read_audio(sample / "sample2.wav")
    write_clip(tmp_path / "talk.mp4", with_sound(pictures, sound))
    shutil.copyfile(sample / "sample2.txt", "talk.txt")  # which spares the test Whisper
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    said = cli("spot", "released", "talk.mp4", "--out", "talk.html").err
    assert all(part in said for part in ("100%", "ask them", "Model released, threshold 0.5."))
    assert "arthritis" in (tmp_path / "talk.html").read_text()
    assert "gestured" in said
    assert {file.name for file in tmp_path.iterdir()} == {"talk.mp4", "talk.txt", "talk.html"}

    monkeypatch.setattr("jegal.registry.released.download", None)  # it is not called again
    model = jegal.load("released", "float32")
    frames, speech = (
        stand_in(shared).frames(),
        {"audio": sample / "sample2.wav", "words": sample / "sample2.txt"},
    )
    ours = {
        "clip_features": model.visual_features(frames),
        "clip_gesture": model.embed(video=frames).gesture,
        "sample2_gesture": model.embed(video=masked_sample(shared)).gesture,
        "sample2_content_text_audio": model.embed(**speech).content,
        "sample2_content_text": model.embed(words=speech["words"]).content,
        "sample2_content_audio": model.embed(**speech, use=["audio"]).content,
    }
    for name, values in ours.items():
        assert relative_error(values, wanted[name]) < 1e-4, name
    # From the file, with our own mask, which may lie up to three rows from theirs.
    from_file = model.embed(video=sample / "sample2.avi", cropped=True).gesture
    assert relative_error(from_file, wanted["sample2_gesture"]) < 0.06

    # The authors' rule, on the vectors of the authors' program.
    gesture, content = (
        torch.nn.functional.normalize(torch.tensor(wanted[name]), dim=1)
        for name in ("sample2_gesture", "sample2_content_text_audio")
    )
    shares = torch.softmax(content @ gesture.T / 0.07, dim=0).numpy()
    found = model.spot(sample / "sample2.avi", cropped=True)
    for word, theirs in zip(found.words, shares, strict=True):
        curve = word.match.curve[np.isfinite(word.match.curve)]
        np.testing.assert_allclose(curve, theirs, rtol=0.02)
    assert not any(word.reason for word in found.words)  # nothing overrules it on their own sample


@pytest.mark.long
def test_preprocess_train_fine_tune_and_embed_on_rgb(
    shared, workspace, text_encoder, cli, tmp_path
):
    sample = shared / "data/cropped/sample2.avi"
    for number, name in enumerate(("train", "negative", "validation")):
        for suffix in (".avi", ".wav", ".txt"):
            shutil.copyfile(sample.with_suffix(suffix), tmp_path / f"{name}{suffix}")
        # Training refuses a copy of one file in two splits. No score is asserted here.
        (tmp_path / f"{name}.avi").write_bytes(sample.read_bytes() + bytes(2 * number))
    rows = [
        {"video": "train.avi", "split": "train"},
        {"video": "negative.avi", "split": "train"},
        {"video": "validation.avi", "split": "validation", "start": 0},
    ]
    listing, there = write_manifest(tmp_path / "list.csv", rows), ["--workspace", workspace]
    released = "models:/jegal-released@champion"
    with ray_session():
        cli("preprocess", listing, "--out", "corpus", "--preset", "paper", *there)
        stored = {
            file: file.stat().st_mtime_ns for file in tmp_path.glob("corpus/features/*/*.parquet")
        }
        assert sum(pq.read_metadata(file).num_rows for file in stored) == 3
        paper = ["--preset", "paper", *tiny_options(text_encoder, "training.epochs=1")[2:]]
        cli("train", "corpus", *paper, *there)
        cli(
            "train",
            "corpus",
            "--init",
            released,
            "--name",
            "tuned",
            "--set",
            "training.epochs=1",
            *there,
        )
        cli("embed", "models:/jegal/1", "corpus", "--out", "corpus.parquet", *there)
        cli("embed", "models:/jegal/1", listing, "--out", "sources.npz", *there)
    assert {file: file.stat().st_mtime_ns for file in stored} == stored

    before, after = (
        load_file(workspace / f"runs/tuned/{end}/weights.safetensors") for end in ("start", "model")
    )
    theirs = stand_in(shared).tensor("proj_op_rgb.weight", [512, 512])
    np.testing.assert_array_equal(before["gesture_output.weight"], theirs)
    assert 0 < np.abs(after["gesture_output.weight"] - before["gesture_output.weight"]).max() < 1e-3

    table = pq.read_table("corpus.parquet").to_pandas()
    assert table.kind.value_counts().to_dict() == {"gesture": 3 * 68, "content": 3 * 7}
    with np.load("sources.npz") as arrays:
        streamed = arrays["train.avi/gesture"]
    # The corpus's crops went through a lossy codec, whose noise a random backbone magnifies.
    assert (np.stack(table.embedding[:68]) * streamed).sum(1).mean() > 0.95
    cli("inspect", "corpus", "--out", "report.html")
    assert (
        "--init fixes"
        in cli(
            "train", "corpus", "--init", released, "--set", "model.width=64", *there, status=2
        ).err
    )
