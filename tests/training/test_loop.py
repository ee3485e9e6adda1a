import math
from types import SimpleNamespace

import psutil
import pytest
import torch

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import SampleReader
from jegal.training.batches import Batches
from jegal.training.build import new_network
from jegal.training.history import SCORE, best_epoch
from jegal.training.loop import Diverged, Loop
from jegal.training.step import StepResult, warmed
from tests.small import tiny_settings

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture
def start(corpus, text_encoder):
    def start(*assignments, scores=None, device="cpu", tracks=1):
        settings = tiny_settings(text_encoder, *assignments)
        network = new_network(corpus, settings, None)
        loop = Loop(network, settings, torch.device(device))
        read = SampleReader(corpus.root, None)
        batches = Batches(
            ClipDataset(corpus.tracks("train")[:tracks], read, settings.training, augment=True),
            network,
        )
        return loop, lambda: loop.run(
            batches, lambda _: {SCORE: scores[loop.progress.epoch] if scores else 0.0}
        )

    return start


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_falls_well_below_chance(start, device):
    loop, run = start(
        "training.epochs=24", "training.precision=auto", scores=range(24), device=device, tracks=4
    )
    list(run())
    last = loop.progress.history[-1]
    assert (last["phrase_loss"] + last["coupling_loss"]) / 2 < 0.85 * math.log(
        10
    )  # batches hold 10 to 12 clips


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_run_resumed_in_the_middle_of_an_epoch_equals_an_unbroken_one(start, tmp_path, precision):
    settings, scores = (
        [
            "training.epochs=4",
            "training.batch_size=6",
            "training.micro_batch_size=3",
            "training.warmup_steps=3",
            "training.averaging_steps=4",
            "training.checkpoint_minutes=0",
            "training.learning_rate_warmup_steps=12",
            f"training.precision={precision}",
        ],
        [3.0, 1.0, 2.0, 2.5],
    )
    unbroken, run = start(*settings, scores=scores, tracks=2)
    for progress in run():
        if (progress.epoch, progress.step) == (2, 2):
            unbroken.save(tmp_path / "state.pt")
    resumed, run = start(*settings, scores=scores, tracks=2)
    resumed.restore(tmp_path / "state.pt")
    list(run())
    torch.testing.assert_close(
        resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0
    )
    torch.testing.assert_close(
        resumed.progress.best_weights, unbroken.progress.best_weights, rtol=0, atol=0
    )
    assert [row["loss"] for row in resumed.progress.history] == [
        row["loss"] for row in unbroken.progress.history
    ]


def test_the_rate_falls_fivefold_after_two_epochs_without_gain_and_the_best_epoch_is_kept(start):
    loop, run = start(
        "training.epochs=5", "training.warmup_steps=0", scores=[1.0, 2.0, 1.5, 1.9, 0.0]
    )
    weights = [loop.network.text_output.weight.detach().clone() for _ in run()]
    assert [row["learning_rate"] for row in loop.progress.history] == pytest.approx(
        [1e-3] * 4 + [2e-4]
    )
    assert torch.equal(loop.progress.best_weights["text_output.weight"], weights[1])


def test_a_lucky_epoch_before_min_epochs_is_not_kept(start):
    loop, run = start("training.epochs=4", "training.min_epochs=2", scores=[9.0, 1.0, 2.0, 1.5])
    weights = [loop.network.text_output.weight.detach().clone() for _ in run()]
    assert best_epoch(loop.progress.history)["epoch"] == 3
    assert torch.equal(loop.progress.best_weights["text_output.weight"], weights[2])


def test_the_run_ends_at_its_last_plateau(start):
    loop, run = start("training.epochs=50", "training.plateaus=2", "training.warmup_steps=0")
    list(run())
    assert loop.progress.epoch == 5


def test_a_loss_that_is_not_finite_stops_before_it_harms_the_weights(start):
    loop, run = start("loss.temperature=1e-45", "training.warmup_steps=0")
    before = loop.network.text_output.weight.detach().clone()
    with pytest.raises(Diverged, match="epoch 1, step 1"):
        list(run())
    assert torch.equal(loop.network.text_output.weight, before)


def test_a_short_run_still_reaches_its_temperature_before_any_plateau(start):
    loop, run = start("training.epochs=6", "training.warmup_steps=1000", "training.plateaus=1")
    temperatures = [warmed(loop.settings.loss, loop.warmup_left()).temperature for _ in run()]
    assert temperatures == pytest.approx([0.07**0.5, 0.07, 0.07, 0.07, 0.07])


def test_the_model_is_the_running_average_and_training_goes_on_from_the_last_weights(start):
    plain, run = start("training.epochs=2", tracks=2)
    steps, step = [], plain.step
    plain.step = lambda *a, **k: [
        step(*a, **k),
        steps.append(plain.network.text_output.bias.clone()),
    ]
    list(run())
    averaged, run = start("training.epochs=2", "training.averaging_steps=1000", tracks=2)
    list(run())
    assert torch.equal(averaged.network.text_output.bias, steps[-1])
    best = averaged.progress.best_weights["text_output.bias"]
    torch.testing.assert_close(best, torch.stack(steps).mean(0))


def test_the_learning_rate_rises_over_its_warmup_and_no_plateau_counts_meanwhile(start):
    loop, run = start(
        "training.epochs=4", "training.warmup_steps=0", "training.learning_rate_warmup_steps=1000"
    )
    rates = []
    loop.optimizer.register_step_pre_hook(lambda o, *_: rates.append(o.param_groups[0]["lr"]))
    list(run())
    assert rates == pytest.approx([1e-6 * step for step in range(1, len(rates) + 1)])
    assert loop.progress.history[-1]["learning_rate"] == rates[-1]


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_the_gradient_is_clipped_after_it_is_unscaled(start, precision):
    loop, run = start(
        "training.epochs=1", "training.max_gradient_norm=0.01", f"training.precision={precision}"
    )
    list(run())
    gradients = [p.grad for p in loop.network.parameters() if p.grad is not None]
    assert torch.nn.utils.get_total_norm(gradients).item() == pytest.approx(0.01, rel=1e-3)


def test_an_overflow_in_float16_skips_the_step_and_lowers_the_scale(start):
    loop, run = start("training.precision=float16", "training.checkpoint_minutes=0")
    loop.scaler.load_state_dict(loop.scaler.state_dict() | {"scale": 2.0**40})
    before = loop.network.text_output.weight.detach().clone()
    next(run())
    assert torch.equal(loop.network.text_output.weight, before)
    assert loop.scaler.get_scale() == 2.0**39


def test_speed_waiting_and_checkpoints_follow_the_clock(start, monkeypatch):
    loop, _ = start("training.epochs=1", "training.checkpoint_minutes=1")
    clock = [0.0]
    monkeypatch.setattr("jegal.training.loop.time", SimpleNamespace(monotonic=lambda: clock[0]))

    def batches(epoch, first_step):
        for _ in range(7):
            clock[0] += 5
            yield []

    def gradients(*_):
        clock[0] += 15
        return StepResult({"loss": torch.tensor(1.0)}, clips=40)

    loop.gradients = gradients
    assert [progress.step for progress in loop.run(batches, lambda _: {SCORE: 0.0})] == [3, 6, 0]
    (row,) = loop.progress.history
    assert (row["seconds"], row["clips_per_second"], row["data_wait_share"]) == (140, 2, 0.25)
    assert row["peak_memory_mib"] >= psutil.Process().memory_info().rss / 2**20 / 2


def test_a_checkpoint_of_release_0_2_resumes(start, tmp_path):
    """It had other names for the visual encoder's tensors, no scaler and no speed."""
    settings, file = ("training.averaging_steps=4", "training.checkpoint_minutes=0"), tmp_path / "s"
    unbroken, run = start(*settings, tracks=4)
    steps = run()
    next(steps)
    unbroken.save(file)
    next(steps)
    state = torch.load(file)
    progress = state["progress"]
    for holder, key in ((state, "network"), (progress, "average")):
        holder[key] = {n.replace("visual_enc", "motion_enc"): t for n, t in holder[key].items()}
    del state["scaler"], progress["clips"], progress["seconds"], progress["waiting_seconds"]
    del progress["peak_memory_mib"]
    torch.save(state, file)
    resumed, run = start(*settings, tracks=4)
    resumed.restore(file)
    next(run())
    torch.testing.assert_close(resumed.progress.average, unbroken.progress.average, rtol=0, atol=0)
