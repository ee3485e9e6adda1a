import math
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import jegal
from jegal.models.folder import save_model
from jegal.models.skill import Skill
from jegal.spotting.doubt import NEVER_SCORED
from jegal.training.batches import Batches
from tests.manual.pages import blocks
from tests.small import tiny_assignments

same = partial(torch.testing.assert_close, rtol=0, atol=0)


@pytest.fixture
def model(model_folder):
    return jegal.load(model_folder, "float32")


def one_step(model, clips):
    model.losses(model(model.collate([clips[0], clips[-1]])))["loss"].backward()
    torch.optim.SGD(model.parameters(), 0.1).step()


@pytest.mark.slow
def test_the_manuals_loop_learns_and_saves_a_model(corpus, text_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus").symlink_to(corpus.root.path)
    new_model = partial(jegal.new_model, settings=tiny_assignments(text_encoder))
    monkeypatch.setitem(vars(jegal), "new_model", new_model)
    torch.manual_seed(0)
    # An epoch of this corpus is a single step, so it takes three times as many.
    code = blocks("docs/python.md", "python")[1].replace("range(10)", "range(30)")
    exec(code.replace("epoch / 3", "epoch / 9"), page := {})
    batch = page["model"].collate(list(page["corpus"].clips("train").for_epoch(99)))

    @torch.no_grad()
    def losses(model):
        return model.losses(model.eval()(batch))

    trained, untrained = losses(page["model"]), losses(new_model("corpus", preset="small"))
    assert trained["loss"] < 0.8 * untrained["loss"]
    assert trained["coupling_loss"] < 0.95 * math.log(len(batch.origins))  # which is chance
    assert losses(jegal.load("my-model", "float32")) == trained


def test_a_data_loader_gives_the_trainers_batches(corpus, model):
    clips = model.clips(corpus, augment=True)
    loader = DataLoader(
        epoch := clips.for_epoch(2), batch_sampler=epoch.batches, collate_fn=model.collate
    )
    for ours, (trainers,) in zip(loader, Batches(clips, model.network)(2, 0), strict=True):
        same(ours[:3], trainers[:3])


def test_worker_processes_give_the_same_batches(corpus, model):
    clips = jegal.open_corpus(corpus.root.path).clips("train")
    here = list(DataLoader(clips, 4, collate_fn=model.collate))
    assert sum(len(batch.origins) for batch in here) == len(clips) > 4
    assert all(sample.text and sample.audio is not None for sample in clips)
    sent, collate = pickle.loads(pickle.dumps((clips, model.collate)))  # as `spawn` sends them
    for ours, theirs in zip(
        here, DataLoader(sent, 4, num_workers=2, collate_fn=collate), strict=True
    ):
        same(ours[:3], theirs[:3])


def test_what_gave_gradients_is_no_longer_held_out(corpus, model, tmp_path):
    validation = corpus.clips("validation")
    model(model.collate(list(validation)))
    one_step(model, corpus.clips("test"))
    model.save(tmp_path / "tuned")
    seen = jegal.load(tmp_path / "tuned").description.training_fingerprints
    assert len(corpus.tracks("test", without=seen)) == len(corpus.tracks("test")) - 2
    assert len(corpus.tracks("validation", without=seen)) == len(corpus.tracks("validation"))


def test_every_function_uses_the_weights_as_they_are_now(corpus, model, model_folder, tmp_path):
    one_step(model, corpus.clips("train"))
    model.save(tmp_path / "tuned")
    scores = [jegal.evaluate(m, corpus).metrics for m in (model, tmp_path / "tuned", model_folder)]
    assert scores[0] == scores[1] != scores[2]


def test_a_skill_does_not_outlast_the_weights_that_it_was_measured_on(corpus, model, tmp_path):
    skill = Skill(threshold=2, own=9, swapped=1, interval=(5, 9), words=9, clips=99, synthetic=True)
    measured = model.description.model_copy(update={"skill": skill})
    save_model(tmp_path / "measured", measured, model.network.state_dict())
    tuned = jegal.load(tmp_path / "measured")
    tuned.save(tmp_path / "same")
    one_step(tuned, corpus.clips())
    tuned.save(tmp_path / "tuned")
    skills = [jegal.load(tmp_path / name).description.skill for name in ("same", "tuned")]
    assert skills == [skill, None]


def test_the_tools_use_no_dropout_and_training_goes_on(corpus, model):
    points = corpus.clips()[0].visual
    wanted = model.embed(points).gesture
    np.testing.assert_array_equal(model.train().embed(points).gesture, wanted)
    assert not torch.equal(model.encode_motion(points[None]), model.encode_motion(points[None]))


def test_encode_motion_has_gradients_and_agrees_with_embed(corpus, model):
    points = torch.tensor(corpus.clips()[0].visual[None], requires_grad=True)
    vectors = model.encode_motion(points)
    np.testing.assert_allclose(vectors[0].detach(), model.embed(points[0]).gesture, atol=1e-5)
    vectors[..., 0].sum().backward()
    assert points.grad.abs().sum() > 0


def test_saving_replaces_nothing_unasked(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(jegal.JegalError, match="overwrite=True"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    with pytest.raises(jegal.JegalError, match="neither a model folder nor empty"):
        model.save(tmp_path, overwrite=True)


def test_other_samples_are_refused(model):
    with pytest.raises(jegal.JegalError, match=r"model\.clips"):
        model.collate([jegal.Sample(visual=np.zeros((50, 1024)))])
    with pytest.raises(jegal.JegalError, match=r"jegal\.Sample"):
        model.collate([np.zeros((50, 75, 3))])


def test_a_skill_measured_after_training_is_used(corpus, model, manifest):
    one_step(model, corpus.clips("train"))
    clip = min(manifest.parent.glob("*.npy"))
    assert model.spot(clip).doubts == [NEVER_SCORED]
    skill = model.measure_skill(corpus)
    assert model.spot(clip).threshold == skill.threshold
    assert model.description.skill == skill
