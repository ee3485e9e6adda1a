import numpy as np
import torch

from jegal.evaluation.skill import skill_of
from jegal.evaluation.validation import validation_skill
from jegal.inference.model import JegalModel


def scores(rng, lift=0.0, scale=1.0, clips=40):
    """A fifth of each clip's words score `lift` more."""
    lifted = rng.normal(1, 1, (clips, 30)) + lift * (np.arange(30) < 6)
    return list((scale * lifted).clip(0).round(2))


def test_the_threshold_follows_the_models_own_scale():
    rng = np.random.default_rng(0)
    small, large = (skill_of(scores(rng, 4, s), scores(rng, 0, s), False) for s in (1, 10))
    assert 9 < large.threshold / small.threshold < 11
    for skill in (small, large):
        assert 4.5 < skill.swapped <= 5
        assert skill.beats_control


def test_chance_and_a_few_clips_are_no_skill():
    rng = np.random.default_rng(1)
    skills = [skill_of(scores(rng), scores(rng), False) for _ in range(40)]
    assert sum(skill.own > skill.swapped for skill in skills) > 10
    assert sum(skill.beats_control for skill in skills) <= 3
    assert not skill_of(scores(rng, 4, clips=3), scores(rng, clips=3), False).beats_control
    flat = [np.zeros(30)] * 40
    assert not skill_of(flat, flat, False).beats_control


def test_random_weights_show_no_skill(model_folder, corpus):
    model = JegalModel(model_folder, "float32")
    network, device = model.encoder.network, torch.device("cpu")
    skill = validation_skill(network, corpus, None, model.settings, device)
    assert (skill.synthetic, skill.clips >= 10, skill.beats_control) == (True, True, False)
