import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import jegal
from jegal.cluster.session import ray_session
from jegal.corpus.reading import CROPS
from jegal.corpus.track_data import TrackReader
from jegal.evaluation.validation import validating_trainer
from jegal.models.folder import load_network, load_trainable, read_description, save_model
from jegal.settings import PreprocessSettings
from jegal.training.build import build_model, build_sync_model
from tests import small
from tests.syncing import CPU, QUICK, ingest_filmed, sync_settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wordless(manifest, tmp_path_factory):
    """A corpus made with no transcript and no recogniser, in two languages."""
    folder = tmp_path_factory.mktemp("wordless")
    rows = small.read_manifest(manifest)
    for number, row in enumerate(rows):
        np.save(folder / f"{number}.npy", np.load(row["keypoints"]))
        row |= {
            "keypoints": f"{number}.npy",
            "transcript": "",
            "language": ("it", "ko")[number % 2],
        }
        row["room"] = "=1+1"
    listing = small.write_manifest(folder / "manifest.csv", rows)
    return small.ingest(listing, folder / "corpus", PreprocessSettings(asr=None))


def test_a_corpus_without_words_is_scored_by_any_column(wordless, sync_model_folder, cli, tmp_path):
    assert len(wordless.index) == 12
    command = ["evaluate", sync_model_folder, wordless.root, "--split=all", "--by"]
    result = json.loads(cli(*command, "language", "--json").out)
    metrics, (low, high) = result["metrics"], result["intervals"]["sync_25"]
    assert low < metrics["sync_25"] < high
    assert metrics["sync_100"] > metrics["sync_25"] > 1.5 * metrics["sync_25_swapped"]
    assert min(metrics["voice_6"], metrics["speaker_6"]) > 50
    assert result["measures"] == {f"speaker_{n}": "synchrony" for n in (2, 4, 6)}
    assert result["too_short"]["sync_100"] == 0
    halves = [result["by"][language]["metrics"]["sync_25"] for language in ("it", "ko")]
    assert np.mean(halves) == pytest.approx(metrics["sync_25"])

    printed = cli(*command, "room", "--out", "scores.csv").out
    assert "Sync, F = 100" in printed
    assert "Speaker of 2, synchrony" in printed
    assert f"{result['clips']['sync_100']} trials" in " ".join(printed.split())
    with (tmp_path / "scores.csv").open() as file:
        assert {row["group"] for row in csv.DictReader(file)} == {"", "'=1+1"}
    assert "--by takes gestured, language" in cli(*command, "dialect", status=2).err
    assert "has no words" in cli("train", wordless.root, status=2).err


def test_a_group_outside_the_whole_splits_sample_is_scored_too(wordless, sync_model_folder, cli):
    limit = ["--set", "evaluation.max_clips=20", "--json"]
    result = json.loads(
        cli("evaluate", sync_model_folder, wordless.root, "--by", "language", *limit).out
    )
    assert [("sync_100" in group["metrics"]) for group in result["by"].values()] == [True, True]


def trained_on(backbone, corpus, features, settings, folder):
    """A JEGAL model after an epoch, and whether its backbone's weights moved."""
    build_model(folder, corpus, settings, None, backbone, {}, features)
    description = read_description(folder)
    network = load_network(folder, description)
    *_, progress = validating_trainer(network, corpus, features, settings, CPU).run()
    save_model(folder, description, progress.best_weights)
    before = load_trainable(backbone, read_description(backbone)).state_dict()
    after = network.backbone.state_dict()
    return jegal.load(folder), {
        name for name in before if not torch.equal(before[name], after[name])
    }


@pytest.mark.parametrize("tuned", [False, True])
def test_a_pretrained_model_is_a_backbone(corpus, sync_model_folder, text_encoder, tmp_path, tuned):
    chosen = ["training.epochs=1", "model.sync_head=false", f"model.tune_backbone={tuned}"]
    settings = small.tiny_settings(text_encoder, *chosen)
    model, moved = trained_on(sync_model_folder, corpus, None, settings, tmp_path)
    assert "video.first.weight" in moved if tuned else not moved
    track = corpus.tracks()[0]
    keypoints = TrackReader(corpus.root).track(track).visual
    assert model.embed(keypoints[:30]).gesture.shape == (30, 32)
    if tuned:
        with pytest.raises(jegal.JegalError, match="cannot tell whether"):
            model.sync(keypoints[:60], np.zeros(40_000, np.int16))


def test_stored_crops_pretrain_and_then_tune_an_rgb_backbone(manifest, text_encoder, tmp_path):
    rows = [row | {"end": "5.2"} for row in small.read_manifest(manifest)[2:6]]
    listing = small.write_manifest(tmp_path / "manifest.csv", rows)
    corpus = ingest_filmed(listing, tmp_path / "corpus")
    settings, backbone = sync_settings("sync.input=rgb"), tmp_path / "gestsync"
    build_sync_model(backbone, corpus, settings, None, {})
    network = load_trainable(backbone, read_description(backbone))
    *_, progress = validating_trainer(network, corpus, CROPS, settings, CPU).run()
    assert "validation_sync_25" in progress.history[0]

    settings = small.tiny_settings(text_encoder, "training.epochs=1", "model.tune_backbone=true")
    model, moved = trained_on(backbone, corpus, CROPS, settings, tmp_path / "jegal")
    assert "picture.0.weight" in moved
    frames = TrackReader(corpus.root).track(corpus.tracks()[0], CROPS).visual
    assert model.embed(frames[:30]).gesture.shape == (30, 32)


def test_pretrain_on_two_workers_registers_a_model_that_learned(wordless, tmp_path):
    import mlflow

    chosen = [*QUICK, "training.epochs=4", "training.workers=2", "training.loader_processes=1"]
    options = ["--preset", "small", *(part for one in chosen for part in ("--set", one))]
    done = small.jegal("pretrain", wordless.root, *options, "--workspace", tmp_path, "--json")
    result = json.loads(done.stdout)
    assert result["model"] == "models:/gestsync/1"
    assert result["metrics"]["sync_100"] > 50
    assert jegal.load("models:/gestsync@champion", workspace=tmp_path).settings.sync.width == 32
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    try:
        pyfunc = mlflow.pyfunc.load_model(result["model"])
    finally:
        mlflow.set_tracking_uri(None)
    row = small.read_manifest(Path(wordless.root.parent.path, "manifest.csv"))[0]
    found = pyfunc.predict([{"video": row["keypoints"], "audio": row["audio"]}])
    assert found.frames[0] == 0


def test_scores_on_ray_equal_those_in_one_process(corpus, model_folder, cli, monkeypatch):
    command = ["evaluate", model_folder, corpus.root, "--set", "evaluation.sync=true", "--json"]
    here = json.loads(cli(*command).out)["metrics"]
    monkeypatch.setenv("JEGAL_EXECUTOR", "ray")
    with ray_session():  # which takes standard output for Ray's log
        cli(*command, "--out", "there.json")
    assert json.loads(Path("there.json").read_text())["metrics"] == pytest.approx(here, abs=0.5)
    assert {"sync_100", "voice_2", "spotting"} <= here.keys()
