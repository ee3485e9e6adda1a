import pytest
import torch
from torch import nn

from jegal.errors import JegalError
from jegal.losses import Embedded, global_batch, jegal_loss, named_losses
from jegal.models.packing import Packing
from jegal.plugins import LOSSES, register_loss
from jegal.settings import LossSettings


@pytest.fixture
def batch(monkeypatch):
    monkeypatch.setattr(LOSSES, "_classes", {})
    vectors = nn.functional.normalize(torch.randn(12, 8, generator=torch.Generator()))
    spans, origins = torch.tensor([[0, 5], [0, 5]]), torch.tensor([[0, 0, 5], [1, 0, 5]])
    return Embedded(
        vectors[:10], Packing.of([5, 5]), vectors[10:], Packing.of([1, 1]), spans, origins
    )


def test_a_loss_is_reported_unweighted_and_added_with_its_weight(batch):
    @register_loss("two")
    class Two:
        def __call__(self, batch, settings):
            return torch.tensor(2.0)

    losses = named_losses(batch, global_batch(batch), LossSettings(extra={"two": 0.25}))
    assert list(losses) == ["loss", "phrase_loss", "coupling_loss", "two_loss"]
    assert losses["two_loss"] == 2
    assert losses["loss"] == jegal_loss(batch, global_batch(batch), LossSettings())["loss"] + 0.5


def test_a_value_for_each_clip_is_refused(batch):
    @register_loss("each")
    class Each:
        def __call__(self, batch, settings):
            return batch.clips.counts.float()

    with pytest.raises(JegalError, match=r"one number, not shape \[2\]"):
        named_losses(batch, global_batch(batch), LossSettings(extra={"each": 1}))


def test_parameters_that_nothing_would_train_are_refused(batch):
    register_loss("learned")(nn.PReLU)
    with pytest.raises(JegalError, match="neither trained nor saved"):
        named_losses(batch, global_batch(batch), LossSettings(extra={"learned": 1}))
