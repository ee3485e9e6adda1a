import gc
import shutil
from pathlib import Path, PurePath

import numpy as np
import pytest
import torch

import jegal
from jegal.calls import public
from jegal.registry.client import Registry
from jegal.storage import Location
from tests.small import tiny_assignments


@pytest.fixture(scope="module")
def model(model_folder):
    return jegal.load(model_folder)


@pytest.fixture(scope="module")
def clip(manifest):
    return min(manifest.parent.glob("*.npy"))


def test_a_model_and_its_name_give_the_same(model, model_folder, clip):
    np.testing.assert_array_equal(
        model.embed(clip).gesture, jegal.embed(model_folder, clip).gesture
    )
    assert model.spot(clip).words == jegal.spot(str(model_folder), clip).words != []
    assert model.who_speaks(clip).turns == jegal.who_speaks(model_folder, clip).turns != []
    assert model.sync(clip) == jegal.find_offset(model_folder, clip)


@pytest.mark.slow
def test_a_downloaded_model_keeps_its_files_as_long_as_it_lives(model_folder, clip, tmp_path):
    registry = Registry(Location.of(tmp_path))
    uri = registry.register(model_folder, registry.start_run("run", {}, {}), "mine", "", {}).uri
    model = jegal.load(uri, workspace=tmp_path)
    assert jegal.add_to_index(model, clip, tmp_path / "index").indexed == 1
    hits = [jegal.open_index(m, tmp_path / "index").search("big") for m in (model, model_folder)]
    assert hits[0] == hits[1] != []
    download = model._stored.folder
    del model
    gc.collect()
    assert not download.exists()


def test_a_model_outlives_its_folder(model_folder, clip, tmp_path):
    model = jegal.load(shutil.copytree(model_folder, tmp_path / "gone"))
    shutil.rmtree(tmp_path / "gone")
    jegal.add_to_index(model, clip, tmp_path / "index")
    assert jegal.open_index(model_folder, tmp_path / "index").search("big")


def test_a_tensor_is_an_array(model, corpus):
    sample = corpus.clips()[0]
    points, sound = torch.tensor(sample.visual, requires_grad=True), torch.tensor(sample.audio)
    words = [("big", 0, np.float32(1))]
    ours, wanted = (
        model.embed(points, sound, words),
        model.embed(sample.visual, sample.audio, words),
    )
    np.testing.assert_array_equal(ours.gesture, wanted.gesture)
    np.testing.assert_array_equal(ours.content, wanted.content)
    assert model.spot(points, words).words == model.spot(sample.visual, words).words
    assert model.sync(points, sound) == model.sync(sample.visual, sample.audio)


def test_other_spellings_of_a_type_are_taken(model, clip):
    found = model.spot(PurePath(clip), threshold=np.int64(0), word={"the"}, beats=np.False_)
    assert found.words == model.spot(str(clip), threshold=0.0, word="the").words


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: jegal.load(3), r"`model` of load\(\) takes a string or a path, not 3"),
        (lambda m: jegal.load("x", "fp16"), "takes 'auto' or 'float32', not 'fp16'"),
        (lambda m: jegal.spot(m.network, "x"), r"or a jegal\.Model, not a Jegal"),
        (lambda m: m.embed([[1, 2]]), r"an array or a tensor or None, not \[\[1, 2\]\]"),
        (lambda m: m.embed(text=torch.zeros(3)), "takes a string or None, not a Tensor"),
        (lambda m: m.embed("x.npy", fps=[30]), "`fps` of embed"),
        (lambda m: m.embed("x.npy", fsp=30), "has no argument `fsp`"),
        (lambda m: m.spot("x", audio=torch.zeros(3)), "`audio` of spot"),
        (lambda m: m.spot("x", person=True), "takes a whole number or None, not True"),
        (lambda m: m.spot(), "missing a required argument: 'video'"),
        (lambda m: m.encode_motion("x.npy"), "`points` of encode_motion"),
        (lambda m: m([1]), r"takes a jegal\.Batch"),
        (lambda m: jegal.sweep("corpus", over="loss.beta=0:1"), "takes a list"),
        (lambda m: jegal.train("corpus", settings="loss.beta=0"), "takes a dictionary"),
        (lambda m: jegal.evaluate("corpus", m), r"`corpus` of evaluate\(\).*not a Model"),
        (lambda m: jegal.read_words(None), "`path` of read_words"),
        (lambda m: jegal.fit_threshold([1, 2]), "`labelled` of fit_threshold"),
    ],
)
def test_a_wrong_type_is_named(model, call, message):
    with pytest.raises(jegal.JegalError, match=message) as caught:
        call(model)
    assert isinstance(caught.value, TypeError)


def test_a_gestsync_model_says_that_it_knows_no_words(sync_model_folder, clip, tmp_path):
    model = jegal.load(sync_model_folder)
    for call in (model.embed, model.spot):
        with pytest.raises(jegal.JegalError, match="knows no words"):
            call(clip)
    model.save(tmp_path)
    assert jegal.find_offset(tmp_path, clip) == model.sync(clip)


def test_settings_are_given_by_key_by_section_or_as_text(corpus, text_encoder):
    wanted = jegal.new_model(
        corpus, preset="small", settings=tiny_assignments(text_encoder)
    ).settings
    training = {"batch_size": 12, "max_clip_seconds": 3, "epochs": 2, "precision": "float32"}
    model = {"text_encoder": Path(text_encoder), "text_layers": 1, "audio_channels": 8}
    for settings in ({"model": model, "model.width": 32, "training": training}, wanted):
        assert jegal.new_model(corpus, preset="small", settings=settings).settings == wanted


def test_calls_leave_torchs_random_numbers_and_threads_alone(corpus, model_folder, text_encoder):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    jegal.load(model_folder).embed(text="big")
    jegal.new_model(corpus, preset="small", settings=tiny_assignments(text_encoder))
    with pytest.raises(ZeroDivisionError):
        public(lambda: (torch.manual_seed(5), torch.set_num_threads(threads + 1), 1 / 0))()
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_preprocess_returns_its_corpus_and_nothing_usable_is_an_error(clip, tmp_path):
    made = jegal.preprocess(clip, tmp_path / "corpus", asr="none")
    assert (made.processed, len(jegal.open_corpus(made.corpus).index)) == (1, 1)
    (tmp_path / "empty.npy").touch()
    with pytest.raises(jegal.JegalError, match=r"nothing could be used\. empty\.npy"):
        jegal.preprocess(tmp_path / "empty.npy", tmp_path / "other", asr="none")
