"""GestSync learns from synthetic speakers, and is scored on others."""

import math

import pytest
import torch

from jegal.keypoints.layouts import MEDIAPIPE
from jegal.losses.sync import sync_losses, window_scores
from jegal.models.gestsync.networks import sync_network
from jegal.training.replica import Replica
from jegal.training.step import StepContext
from jegal.training.sync import sync_gradients
from tests.syncing import Speakers, pretrained, scores, sync_settings

CHANCE = 100 * 5 / 21


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["keypoint_vector", "keypoint_image", "rgb"])
def test_each_input_learns_sync_and_not_with_the_sound_of_another_clip(kind):
    rgb = kind == "rgb"
    epochs = {"keypoint_vector": 1, "keypoint_image": 2, "rgb": 3}[kind]
    network = pretrained(
        Speakers(range(24), 450, rgb), f"sync.input={kind}", f"training.epochs={epochs}"
    )
    metrics = scores(network, Speakers(range(100, 108), 300, rgb))
    assert metrics["sync_100_chance"] == pytest.approx(CHANCE)
    assert metrics["sync_100"] > 60
    assert metrics["voice_2"] > 75
    for control in ("swapped", "reversed"):
        assert sum(metrics[f"sync_{f}_{control}"] for f in (25, 50, 75, 100)) / 4 < CHANCE + 12


@pytest.mark.slow
def test_nothing_is_learned_from_gestures_that_belong_to_other_speech():
    network = pretrained(Speakers(range(24), 500, shuffled=True))
    metrics = scores(network, Speakers(range(100, 116), 300, shuffled=True))
    assert sum(metrics[f"sync_{f}"] for f in (25, 50, 75, 100)) / 4 == pytest.approx(CHANCE, abs=10)


def test_the_gradient_is_the_same_however_the_batch_is_shared_out():
    speakers, settings = Speakers(range(2), 200), sync_settings("sync.mirror=true", "sync.shift=.3")
    network = sync_network(settings.sync, MEDIAPIPE).eval()

    def gradient(rank, workers, micro):
        chosen = sync_settings(
            "sync.mirror=true", "sync.shift=.3", f"training.micro_batch_size={micro}"
        )
        batches = speakers.batches(network, chosen, rank, workers)
        sync_gradients(Replica(network), next(batches(0, 0)), chosen, StepContext())
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    whole = gradient(0, 1, None)
    torch.testing.assert_close(gradient(0, 2, 1) + gradient(1, 2, 2), whole)


def test_the_loss_is_info_nce_both_ways_without_near_or_absent_windows():
    torch.manual_seed(0)
    logits, centres = torch.randn(1, 5, 5), torch.tensor([0, 3, 28, 53, 78])
    present = torch.tensor([[True, True, True, True, False]])
    terms = []
    for own in range(4):
        negatives = [other for other in range(4) if other == own or {own, other} != {0, 1}]
        for line in (logits[0, own, negatives], logits[0, negatives, own]):
            terms.append(math.log(line.exp().sum()) - logits[0, own, own].item())
    assert sync_losses(logits, centres, 25, present).item() == pytest.approx(sum(terms) / 8)


def test_parts_of_the_body_are_averaged_or_the_best_counts():
    motion_vectors, audio_vectors = (
        torch.eye(2).view(1, 1, 1, 2, 2),
        torch.tensor([1.0, 0]).view(1, 1, 1, 2),
    )
    assert [
        window_scores(motion_vectors, audio_vectors, best).item() for best in (False, True)
    ] == [0.5, 1]
