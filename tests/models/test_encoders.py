"""Frozen Hugging Face encoders, and users' own."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import jegal
from jegal.corpus.clips import Clip
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import Sample, SampleReader
from jegal.errors import JegalError
from jegal.evaluation.validation import validating_trainer
from jegal.jobs.features import ensure_audio_features
from jegal.models.encoders.base import AudioEncoder, VisualEncoder
from jegal.models.encoders.image import ImageFeatures
from jegal.models.encoders.pretrained import current_revision
from jegal.models.encoders.speech import SpeechFeatures
from jegal.models.encoders.text import language_model
from jegal.models.folder import load_network, read_description
from jegal.plugins import AUDIO_ENCODERS, VISUAL_ENCODERS
from jegal.search.format import weights_identity
from jegal.settings import resolve_settings
from jegal.training.build import build_model, new_network
from tests.pretrained import write_image_encoder, write_speech_encoder
from tests.small import tiny_settings

CPU = torch.device("cpu")


def image_features(name, height=56):
    return ImageFeatures(str(name), current_revision(str(name)), height, CPU, torch.float32)


def speech_features(name):
    return SpeechFeatures(str(name), current_revision(str(name)))


def check_sees_where(encoder):
    """A bright square changes the features most in the cell of the grid that holds it."""
    frames = np.zeros((3, 270, 480, 3), np.uint8)
    frames[1, 170:250, 20:120] = frames[2, 20:100, 360:460] = 255
    features = encoder(frames)
    cells = np.linalg.norm((features[1:] - features[0]).reshape(2, -1, 6), axis=1)
    assert cells.argmax(1).tolist() == [3, 2]
    assert features.shape == (3, encoder.width)
    np.testing.assert_allclose(encoder(frames[2:]), features[2:], atol=1e-3)


@pytest.mark.parametrize("kind", ["Dinov2", "ViT", "CLIP", "ResNet"])
def test_an_image_model_keeps_where_things_are(kind, tmp_path):
    check_sees_where(image_features(write_image_encoder(tmp_path, kind)))


@pytest.mark.parametrize("kind", ["Wav2Vec2", "Whisper"])
def test_a_speech_model_keeps_time_across_its_windows(kind, tmp_path):
    encoder, rng = speech_features(write_speech_encoder(tmp_path, kind)), np.random.default_rng(0)
    quiet = rng.normal(0, 100, 500 * 640 - 7)
    before = encoder(quiet, CPU)
    assert before.shape == (500, encoder.width)
    for frame in (3, 399, 460):
        changed = quiet.copy()
        changed[frame * 640 + 100 : frame * 640 + 540] = rng.normal(0, 300, 440)
        assert np.linalg.norm(encoder(changed, CPU) - before, axis=1).argmax() == frame


@pytest.mark.slow
def test_the_real_dinov2_and_wav2vec2():
    check_sees_where(image_features("facebook/dinov2-small", 98))
    sound = np.random.default_rng(0).normal(0, 30, 50 * 640)
    sound[25 * 640 :] += 5000 * np.sin(np.arange(25 * 640) / 8)
    features = speech_features("facebook/wav2vec2-base-960h")(sound, CPU)
    assert features.shape == (50, 768)
    halves = np.stack([features[5:20].mean(0), features[30:45].mean(0)])
    nearest = np.linalg.norm(features[:, None] - halves, axis=2).argmin(1)
    assert abs(nearest.sum() - 25) <= 2


def test_a_model_of_another_kind_is_refused(text_encoder):
    with pytest.raises(JegalError, match="as a visual encoder: it does not read pictures"):
        _ = image_features(text_encoder).width
    with pytest.raises(JegalError, match="as an audio encoder: it does not read sound"):
        _ = speech_features(text_encoder).width


def test_an_image_model_asks_for_steady_crops_unless_told_otherwise():
    chosen = ["model.visual_encoder=facebook/dinov2-small"]
    assert resolve_settings("small", None, chosen).preprocess.crops == "steady"
    assert (
        resolve_settings("small", None, [*chosen, "preprocess.crops=true"]).preprocess.crops is True
    )


def test_speech_features_are_computed_once_and_training_reads_them(
    corpus, text_encoder, tmp_path, monkeypatch
):
    monkeypatch.setenv("JEGAL_EXECUTOR", "process")
    corpus = Corpus(shutil.copytree(corpus.root.path, tmp_path / "corpus"))
    name = write_speech_encoder(tmp_path / "speech")
    settings = tiny_settings(text_encoder, f"model.audio_encoder={name}", "training.epochs=1")
    revision = current_revision(str(name))
    key = ensure_audio_features(corpus, settings.model, revision)
    network, track = new_network(corpus, settings, None), corpus.tracks()[0]
    (stored,) = SampleReader(corpus.root, None, key)([Clip(track, 0, track.frames, slice(None))])
    both = network.pack_content([stored, replace(stored, audio_features=None)])
    torch.testing.assert_close(*network.eval().embed_content(both).chunk(2), atol=0.01, rtol=0)

    monkeypatch.setattr(SpeechFeatures, "__call__", lambda *_: pytest.fail("computed again"))
    assert ensure_audio_features(corpus, settings.model, revision) == key
    before = network.audio_encoder.context.weight.clone()
    list(validating_trainer(network, corpus, None, settings, CPU).run())
    assert not torch.equal(network.audio_encoder.context.weight, before)
    other = write_speech_encoder(tmp_path / "other" / "speech", seed=1)
    assert speech_features(other).key != key


def test_a_text_encoder_that_has_changed_is_refused(corpus, text_encoder, tmp_path):
    own, folder = shutil.copytree(text_encoder, tmp_path / "text"), tmp_path / "model"
    build_model(folder, corpus, tiny_settings(own), None, None, {})
    assert read_description(folder).inputs.text_revision == current_revision(str(own))
    changed = transformers.AutoModel.from_pretrained(own)
    nn.init.normal_(changed.embeddings.word_embeddings.weight)
    changed.save_pretrained(own)
    language_model.cache_clear()  # as in a later process
    with pytest.raises(JegalError, match=r"has changed: its revision is sha256:\w+, but sha256"):
        jegal.load(folder).embed(text="big")


def test_an_index_tells_models_apart_by_their_encoders_revisions(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    described = json.loads((folder / "model.json").read_text())
    described["inputs"]["text_revision"] = "0" * 40
    (folder / "model.json").write_text(json.dumps(described))
    assert weights_identity(folder) != weights_identity(model_folder)


def test_building_and_loading_leave_random_numbers_and_logging_alone(
    corpus, text_encoder, tmp_path
):
    logs = transformers.logging

    def state():
        return torch.get_rng_state().tolist(), logs.get_verbosity(), logs.is_progress_bar_enabled()

    own = shutil.copytree(text_encoder, tmp_path / "text")  # which no earlier test has loaded
    logs.set_verbosity_warning()
    logs.enable_progress_bar()
    before = state()
    build_model(tmp_path / "model", corpus, tiny_settings(own), None, None, {})
    jegal.load(tmp_path / "model").embed(text="big")
    assert state() == before


def own_layers(inputs):
    layers = nn.Sequential(nn.Linear(inputs, 12), nn.BatchNorm1d(12))
    nn.init.constant_(layers[0].weight, 0.01)
    nn.init.constant_(layers[0].bias, 0.5)
    return layers


class OwnVisual(VisualEncoder):
    def __init__(self, shape, layout, settings):
        super().__init__(shape, layout, settings)
        self.layers, self.width = own_layers(np.prod(shape)), 12

    def forward(self, rows, clips):
        return self.layers(rows.flatten(1))


class OwnAudio(AudioEncoder):
    def __init__(self, settings):
        super().__init__(settings)
        self.layers, self.width = own_layers(640), 12

    def forward(self, rows, clips):
        return self.layers(rows)


@pytest.fixture
def own(monkeypatch, text_encoder):
    monkeypatch.setattr(VISUAL_ENCODERS, "_classes", {"own": OwnVisual, "plain": nn.Linear})
    monkeypatch.setattr(AUDIO_ENCODERS, "_classes", {"own": OwnAudio})
    chosen = ("model.visual_encoder=own", "model.audio_encoder=own", "training.epochs=1")
    return tiny_settings(text_encoder, *chosen)


def test_initialisation_leaves_a_users_encoders_alone_and_training_does_not(own, corpus, tmp_path):
    build_model(tmp_path, corpus, own, None, None, {})
    network = load_network(tmp_path, read_description(tmp_path))
    pairs = [(network.visual_encoder, own_layers(225)), (network.audio_encoder, own_layers(640))]
    for encoder, made in pairs:
        torch.testing.assert_close(encoder.layers.state_dict(), made.state_dict(), atol=0, rtol=0)
    list(validating_trainer(network, corpus, None, own, CPU).run())
    for encoder, made in pairs:
        assert not torch.equal(encoder.layers[0].weight, made[0].weight)
    text_alone = network.pack_content([Sample(spans=np.array([[0, 5]]), text=["big"])])
    assert network.train().embed_content(text_alone).shape == (1, own.model.width)


def test_a_model_folder_names_its_class_but_cannot_supply_it(own, corpus, tmp_path, monkeypatch):
    build_model(tmp_path, corpus, own, None, None, {})
    monkeypatch.setattr(VISUAL_ENCODERS, "_classes", {})
    with pytest.raises(JegalError, match="no visual encoder is registered as 'own'"):
        jegal.load(tmp_path)


def test_a_class_that_breaks_the_protocol_is_told_how(own, corpus, text_encoder, monkeypatch):
    with pytest.raises(JegalError, match=r"must subclass jegal\.VisualEncoder"):
        new_network(corpus, tiny_settings(text_encoder, "model.visual_encoder=plain"), None)
    monkeypatch.setattr(OwnAudio, "forward", lambda self, rows, clips: self.layers(rows[::2]))
    with pytest.raises(JegalError, match=r"OwnAudio returned .* \[frames, its width\]"):
        new_network(corpus, own, None)
