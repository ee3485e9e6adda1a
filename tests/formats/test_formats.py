"""What any release wrote opens whole in this one, and gives the same results."""

import json
import math
import shutil

import numpy as np
import pytest
import torch

import jegal
from jegal import add_to_index, open_index
from jegal.corpus.reading import Corpus
from jegal.evaluation.validation import validating_trainer
from jegal.jobs.runs import make_request
from jegal.models.folder import load_trainable, read_description
from jegal.registry.loading import StoredModel
from jegal.settings import with_values
from jegal.training.build import build_model, check_fine_tuning
from tests.formats.make import HERE, KINDS, first_track, version
from tests.small import tiny_settings

FIRST_VERSIONS = {"gestsync": 2}  # model format 1 had no such kind
FIXTURES = sorted(file.stem for file in HERE.glob("*.json"))
NEEDS_TEXT_ENCODER = ("model", "index")
SHORT = {"training.min_clip_seconds": 0.5, "training.max_clip_seconds": 0.8, "training.epochs": 2}


def cases(*kinds):
    return [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith(NEEDS_TEXT_ENCODER))
        for name in FIXTURES
        if name.startswith(kinds)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_version_has_a_fixture(kind):
    numbers = range(FIRST_VERSIONS.get(kind, 1), version(kind) + 1)
    lacking = {f"{kind}-{number}" for number in numbers} - set(FIXTURES)
    assert not lacking, "run `python -m tests.formats.make`"
    for number in numbers:
        (description,) = (HERE / f"{kind}-{number}").glob("*.json")
        assert json.loads(description.read_text())["format_version"] == number


@pytest.mark.parametrize("name", cases(*KINDS))
def test_it_gives_what_it_gave_when_it_was_written(name):
    expected = json.loads((HERE / f"{name}.json").read_text())
    found = KINDS[name.split("-")[0]][2](HERE / name)
    assert found.keys() == expected.keys()
    for key, value in found.items():
        if isinstance(value, np.ndarray):
            np.testing.assert_allclose(value, expected[key], atol=1e-4, err_msg=key)
        else:
            assert value == expected[key]


def assert_trains(start, corpus, settings):
    network = load_trainable(start, read_description(start))
    before = network.gesture_output.weight.clone()
    trainer = validating_trainer(network, corpus, None, settings, torch.device("cpu"))
    *_, progress = trainer.run()
    assert [math.isfinite(row["loss"]) for row in progress.history] == [True, True]
    assert not torch.equal(network.gesture_output.weight, before)


@pytest.mark.parametrize("name", cases("corpus"))
def test_a_corpus_can_be_trained_on(name, text_encoder, tmp_path):
    corpus, settings = Corpus(HERE / name), with_values(tiny_settings(text_encoder), SHORT)
    build_model(tmp_path, corpus, settings, None, None, {})
    assert_trains(tmp_path, corpus, settings)


@pytest.mark.parametrize("name", cases("model"))
def test_a_model_can_be_fine_tuned_as_the_command_does_it(name, tmp_path):
    corpus, motion = Corpus(HERE / "corpus-1"), first_track()[0]
    init = StoredModel(name, HERE / name)
    request = make_request("small", None, SHORT, init, None, "jegal", tmp_path)
    check_fine_tuning(HERE / name, request.settings, corpus)
    build_model(tmp_path, corpus, request.settings, HERE / name, None, {})
    old, new = (jegal.load(folder, "float32").embed(motion) for folder in (HERE / name, tmp_path))
    np.testing.assert_array_equal(old.gesture, new.gesture)
    assert_trains(tmp_path, corpus, request.settings)


@pytest.mark.parametrize("name", cases("index"))
def test_an_index_can_be_added_to(name, tmp_path):
    index, motion = shutil.copytree(HERE / name, tmp_path / "index"), first_track()[0]
    model = HERE / json.loads((index / "index.json").read_text())["model"].split("/")[-1]
    before = {hit.video for hit in open_index(model, index).search("big")}
    np.save(tmp_path / "new.npy", motion)
    assert add_to_index(model, tmp_path / "new.npy", index, words=False).indexed == 1
    assert {hit.video for hit in open_index(model, index).search("big")} == before | {"new.npy"}
