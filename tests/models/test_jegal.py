import json
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from jegal.corpus.clips import Clip
from jegal.corpus.samples import SampleReader
from jegal.errors import JegalError
from jegal.evaluation.validation import validating_trainer
from jegal.inference.encoder import ArrayEncoder
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.models.encoders.audio import MaskedBatchNorm
from jegal.models.encoders.motion import GestSyncEncoder
from jegal.models.folder import load_network, read_description, save_weights
from jegal.models.inputs import pack_gestures
from jegal.models.packing import round_length
from jegal.models.transformer import Dropout
from jegal.settings import ModelSettings, SyncSettings
from jegal.training.build import new_network
from tests.small import drawn_clips, tiny_settings


@pytest.fixture(scope="module")
def samples(corpus):
    clips = drawn_clips(corpus.tracks("test"), np.random.default_rng(0))
    first, second, third, *rest = SampleReader(corpus.root, None)(clips[:6])
    return [replace(first, text=None), second, replace(third, audio=None), *rest]


@pytest.mark.parametrize("norm", ["layer", "batch"])
def test_an_embedding_does_not_depend_on_its_batch(corpus, text_encoder, samples, norm):
    network = new_network(corpus, tiny_settings(text_encoder, f"model.audio_norm={norm}"), None)
    encoder = ArrayEncoder(network.eval(), torch.device("cpu"), torch.float32)
    for embed in (encoder.gestures, encoder.contents):
        for sample, batched in zip(samples, embed(samples), strict=True):
            np.testing.assert_allclose(embed([sample])[0], batched, atol=2e-5)
            np.testing.assert_allclose(np.linalg.norm(batched, axis=1), 1, atol=1e-5)


def test_masked_batch_norm_is_batch_norm_of_what_is_not_masked():
    torch.manual_seed(0)
    strip, valid = torch.randn(1, 4, 30, 5) * 3 + 1, torch.rand(30) < 0.6
    ours, stock = MaskedBatchNorm(4), torch.nn.BatchNorm2d(4)
    torch.testing.assert_close(ours(strip, valid)[:, :, valid], stock(strip[:, :, valid]))
    torch.testing.assert_close(ours.running_mean, stock.running_mean)
    torch.testing.assert_close(ours.running_var, stock.running_var)


def test_dropout_drops_its_share_of_every_unit_and_keeps_the_mean():
    torch.manual_seed(0)
    rows = Dropout(0.1)(torch.ones(20_001, 8))
    assert (rows == 0).float().mean(0).tolist() == pytest.approx([0.1] * 8, abs=0.01)
    assert rows.mean().item() == pytest.approx(1, abs=0.005)


def test_bfloat16_is_close_to_float32_under_padding(corpus, text_encoder, samples):
    network, cpu = (
        new_network(corpus, tiny_settings(text_encoder), None).eval(),
        torch.device("cpu"),
    )
    exact, reduced = (
        ArrayEncoder(network, cpu, dtype) for dtype in (torch.float32, torch.bfloat16)
    )
    for wanted, ours in zip(exact.gestures(samples), reduced.gestures(samples), strict=True):
        assert (wanted * ours).sum(1).min() > 0.995


def test_a_damaged_or_newer_folder_is_refused_with_its_cause(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    description = read_description(folder)
    weights = load_network(folder, description).state_dict()
    weights["text_output.bias"] = weights["text_output.bias"] * torch.nan
    save_weights(tmp_path / "nan", weights)
    (tmp_path / "nan").replace(folder / "weights.safetensors")
    with pytest.raises(JegalError, match=r"text_output\.bias holds values that are not numbers"):
        load_network(folder, description)
    (folder / "weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(JegalError, match=r"weights\.safetensors is missing, damaged"):
        load_network(folder, description)
    (folder / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(JegalError, match="upgrade jegal"):
        read_description(folder)


@pytest.mark.parametrize(
    "choice",
    ["shallow=true", "fusion=average", "fusion=pairwise_text", "fusion=pairwise_audio"],
)
def test_each_form_trains_and_fuses_as_it_says(corpus, text_encoder, choice):
    settings = tiny_settings(text_encoder, f"model.{choice}", "training.epochs=1")
    network = new_network(corpus, settings, None)
    weights_checked = [network.text_output.weight, network.audio_encoder.output.weight]
    before = [weight.clone() for weight in weights_checked]
    list(validating_trainer(network, corpus, None, settings, torch.device("cpu")).run())
    assert min((a - b).abs().max() for a, b in zip(weights_checked, before, strict=True)) > 1e-4

    (sample,) = SampleReader(corpus.root, None)([Clip(corpus.tracks()[0], 0, 50, slice(3))])
    given = [sample, replace(sample, audio=None), replace(sample, text=None)]
    both, text, audio = network.eval().embed_content(network.pack_content(given)).chunk(3)
    same = [torch.allclose(both, alone, atol=1e-5) for alone in (text, audio)]
    assert same == [choice.endswith("_text"), choice.endswith("_audio")]


@pytest.mark.parametrize(
    ("network", "shown"),
    [("light", "keypoint_image"), *((n, "keypoint_vector") for n in ("rhythm", "light", "paper"))],
)
def test_one_backbone_call_gives_each_clip_the_features_that_it_has_alone(network, shown):
    torch.manual_seed(0)
    sync = SyncSettings(network=network, input=shown, width=16, layers=1)
    encoder = GestSyncEncoder((75, 3), MEDIAPIPE, ModelSettings(), sync)
    clips = [torch.rand(frames, len(encoder.network.points), 3) for frames in (19, 1, 6)]
    alone = [encoder.network.features(clip[None], torch.arange(len(clip)))[0] for clip in clips]
    with patch.object(encoder.network, "features", wraps=encoder.network.features) as features:
        together = encoder(*pack_gestures(clips))
    assert features.call_count == 1
    torch.testing.assert_close(together, torch.cat(alone))


def test_lengths_are_rounded_up_a_little_to_few_values():
    rounded = {length: round_length(length) for length in range(3000, 16_000)}
    assert all(length <= value < 1.125 * length for length, value in rounded.items())
    assert len(set(rounded.values())) <= 21
