"""Encoders of crops and of sound, from a corpus to a scored model. The pictures are synthetic."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import jegal
from jegal.corpus.reading import CROPS
from jegal.corpus.track_data import TrackReader
from jegal.evaluation.validation import validating_trainer
from jegal.jobs.runs import Request
from jegal.jobs.train import prepare
from jegal.media.video import decode_frames
from jegal.models.encoders.base import VisualEncoder
from jegal.models.folder import load_network, read_description
from jegal.plugins import VISUAL_ENCODERS
from jegal.storage import Location
from jegal.training.build import build_model
from tests import small
from tests.pretrained import write_image_encoder, write_speech_encoder
from tests.syncing import ingest_filmed


@pytest.fixture(scope="module")
def cropped(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cropped")
    rows = [row | {"end": "6.4"} for row in small.read_manifest(manifest)[2:6]]
    rows[0]["audio"] = ""
    listing = small.write_manifest(folder / "manifest.csv", rows)
    return ingest_filmed(listing, folder / "corpus")


@pytest.mark.slow
def test_pretrained_encoders_run_once_for_training_and_scores(
    cropped, text_encoder, tmp_path, cli, monkeypatch
):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")

    def stored():
        files = (cropped.root / "features").files()
        return {file.path: Path(file.path).stat().st_mtime_ns for file in files}

    chosen = [
        f"model.visual_encoder={write_image_encoder(tmp_path / 'image')}",
        f"model.audio_encoder={write_speech_encoder(tmp_path / 'speech')}",
        "model.visual_height=42",
    ]
    settings, folder = small.tiny_settings(text_encoder, *chosen), tmp_path / "model"
    request = Request(settings=settings, workspace=Location.of(tmp_path / "workspace"))
    with ExitStack() as stack:
        features = prepare(cropped, request, stack, "run", {}).features
    build_model(folder, cropped, settings, None, None, {}, features)
    assert len(before := stored()) == 2 * len(cropped.tracks())
    scored = ["--split", "validation", "--set", "evaluation.sync=true", "--json"]
    metrics = json.loads(cli("evaluate", folder, cropped.root, *scored).out)["metrics"]
    assert {"sync_25", "spotting_audio"} <= metrics.keys()
    assert stored() == before

    model, track = jegal.load(folder), cropped.tracks("validation")[0]
    crops = np.stack(list(decode_frames(TrackReader(cropped.root).crops(track))))
    kept, audio, _ = TrackReader(cropped.root).track(track, features)
    np.testing.assert_allclose(model.visual_features(crops), kept, atol=2e-3, rtol=2e-3)
    result = model.embed(crops, audio, [jegal.Word("big", 0.2, 0.6)], use=["video", "audio"])
    assert (result.gesture.shape, result.content.shape) == ((track.frames, 32), (1, 32))
    write_image_encoder(tmp_path / "image", seed=1)
    with pytest.raises(jegal.JegalError, match="has changed"):
        jegal.load(folder).embed(crops[:30])


class Thumbnails(VisualEncoder):
    reads_crops = True

    def __init__(self, shape, layout, settings):
        super().__init__(shape, layout, settings)
        self.layer = nn.Linear(9 * 16 * 3, self.width)

    def prepare(self, clip):
        return clip[:, ::30, ::30] / 255

    def forward(self, rows, clips):
        return self.layer(rows.flatten(1))


def test_a_users_encoder_may_read_the_crops(cropped, text_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(VISUAL_ENCODERS, "_classes", {"small": Thumbnails})
    settings = small.tiny_settings(text_encoder, "model.visual_encoder=small", "training.epochs=1")
    build_model(tmp_path, cropped, settings, None, None, {}, CROPS)
    network = load_network(tmp_path, read_description(tmp_path))
    before = network.visual_encoder.layer.weight.clone()
    list(validating_trainer(network, cropped, CROPS, settings, torch.device("cpu")).run())
    assert not torch.equal(network.visual_encoder.layer.weight, before)
    assert jegal.load(tmp_path).embed(np.zeros((30, 270, 480, 3), np.uint8)).gesture.shape == (
        30,
        32,
    )
