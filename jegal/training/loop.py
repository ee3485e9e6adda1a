"""The loop of epochs: AdamW, the plateau schedule, and state that resumes exactly."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from jegal.errors import JegalError
from jegal.losses.gather import gather_equal, own_rank, worker_count
from jegal.models.inputs import to_device
from jegal.models.jegal import Jegal, rename_old_tensors
from jegal.models.packing import upload
from jegal.models.precision import peak_memory_mib, training_dtype
from jegal.models.transformer import compile_layers
from jegal.settings import Settings
from jegal.training.history import KEPT, SCORE, is_new_best, speed
from jegal.training.replica import Replica
from jegal.training.step import StepContext, StepResult, compute_gradients

Gradients = Callable[[Replica, Any, Settings, StepContext], StepResult]
Validate = Callable[[Any], dict[str, float]]
_STATEFUL = ("network", "optimizer", "schedule")


class Diverged(JegalError):
    """Raised by every worker in the same step. Trying again would not help."""


@dataclass
class Progress:
    epoch: int = 0
    step: int = 0  # within the epoch
    steps_taken: int = 0
    plateaus: int = 0
    loss_totals: dict[str, float] = field(default_factory=dict)
    # Of the epoch so far. The times and the memory are those of the worker with the most.
    clips: int = 0
    seconds: float = 0.0
    waiting_seconds: float = 0.0  # for data
    peak_memory_mib: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    average: dict[str, Tensor] = field(default_factory=dict)  # the weights' moving average
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def epoch_so_far(self) -> dict[str, float]:
        """The mean losses and the speed, after one step at least."""
        losses = {name: total / self.step for name, total in self.loss_totals.items()}
        return losses | speed(self.clips, self.seconds, self.waiting_seconds, self.peak_memory_mib)


class Loop:
    """Randomness is drawn from the seed and the place in the data, so it needs no saving."""

    def __init__(
        self,
        network: nn.Module,
        settings: Settings,
        device: torch.device,
        gradients: Gradients = compute_gradients,
    ) -> None:
        self.gradients = gradients
        self.network, self.settings, self.device = network.to(device), settings, device
        training, self.rank = settings.training, own_rank()
        if training.compile:
            compile_layers(network)
        self.dtype = training_dtype(training.precision, device)
        # One GPU without bfloat16 decides for all, or their gradients would differ in scale.
        if gather_equal(torch.tensor([int(self.dtype == torch.float16)], device=device)).any():
            self.dtype = torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.replica = Replica(network, self.scaler)
        self.optimizer = torch.optim.AdamW(
            network.parameters(),
            lr=training.learning_rate,
            betas=(0.9, 0.98),
            weight_decay=training.weight_decay,
            fused=True,
        )
        self.schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizer,
            mode="max",
            factor=1 / training.plateau_divisor,
            patience=training.plateau_epochs - 1,  # torch counts the epochs that it lets pass
            threshold=0,
            eps=0,
        )
        self.progress = Progress()
        self.status: dict[str, float] = {}  # as of the last step, for another thread to read
        self._last_step = time.monotonic()

    def run(
        self,
        batches: Callable[[int, int], Iterable[list[Any]]],
        validate: Validate,
    ) -> Iterator[Progress]:
        """Train to the end, yielding wherever a checkpoint is due.

        `batches` takes the epoch and its first step. `validate` returns `SCORE` among others.
        """
        progress = self.progress
        training = self.settings.training
        while progress.epoch < training.epochs and progress.plateaus < training.plateaus:
            self.network.train()
            # All workers have the same `progress.seconds`, so they yield after the same step.
            saved, self._last_step = progress.seconds, time.monotonic()
            asked = self._last_step
            for parts in batches(progress.epoch, progress.step):
                self.step(parts, waited=time.monotonic() - asked)
                place = {"epoch": progress.epoch + 1, "step": progress.step}
                self.status = place | progress.epoch_so_far()
                if progress.seconds - saved >= 60 * training.checkpoint_minutes:
                    saved = progress.seconds
                    yield progress
                asked = time.monotonic()
            with self._averaged():
                self._end_epoch(self._validate(validate))
            yield progress

    def step(self, parts: list[Any], waited: float = 0.0) -> None:
        """`waited` is how many seconds this worker waited for its `parts`."""
        progress, training = self.progress, self.settings.training
        place = [training.seed, progress.epoch, progress.step, self.rank]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        parts = [to_device(part, self.device) for part in parts]
        context = StepContext(seed, self.warmup_left(), self.dtype)
        result = self.gradients(self.replica, parts, self.settings, context)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm(
            [p.grad for p in self.network.parameters() if p.grad is not None]
        )
        self._record(result, norm, waited)
        if training.max_gradient_norm:
            limit = training.max_gradient_norm
            nn.utils.clip_grads_with_norm_(self.network.parameters(), limit, norm)
        self._update_weights()
        progress.step += 1
        progress.steps_taken += 1
        self._update_average()

    def _record(self, result: StepResult, norm: Tensor, waited: float) -> None:
        """Collect every worker's figures, with one collective and one download."""
        progress, began, self._last_step = self.progress, self._last_step, time.monotonic()
        measured = [result.clips, self._last_step - began, waited, peak_memory_mib(self.device)]
        computed = torch.stack([norm, *result.losses.values()])
        own = torch.cat([upload(torch.tensor(measured), self.device), computed])
        clips, seconds, waiting, memory, norms, *losses = gather_equal(own).cpu().double().numpy().T
        # In float16 an overflow only makes the scaler skip the step and lower its scale.
        overflowed = not np.isfinite(norms).all() and self.scaler.get_scale() <= 1
        if overflowed or not np.isfinite(losses).all():
            raise Diverged(
                f"the loss or its gradient is not finite in epoch {progress.epoch + 1}, step "
                f"{progress.step + 1}: lower training.learning_rate or raise loss.temperature"
                f"{', or set training.precision=float32' if self.scaler.is_enabled() else ''}. "
                "Earlier checkpoints are kept"
            )
        for name, shares in zip(result.losses, losses, strict=True):
            progress.loss_totals[name] = progress.loss_totals.get(name, 0.0) + float(shares.sum())
        progress.clips += int(clips.sum())
        progress.seconds += float(seconds.max())
        progress.waiting_seconds += float(waiting.max())
        progress.peak_memory_mib = max(progress.peak_memory_mib, float(memory.max()))

    def _update_weights(self) -> None:
        (group,) = self.optimizer.param_groups
        scheduled = group["lr"]
        group["lr"] = scheduled * self._rate_share(self.progress.steps_taken + 1)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        group["lr"] = scheduled

    def _rate_share(self, step: int) -> float:
        """How much of the scheduled learning rate the warm-up gives this step, counted from 1."""
        return min(1, step / (self.settings.training.learning_rate_warmup_steps or 1))

    @torch.no_grad()
    def _update_average(self) -> None:
        progress = self.progress
        if not (span := min(self.settings.training.averaging_steps, progress.steps_taken)):
            return
        weights = dict(self.network.named_parameters())
        if not progress.average:
            progress.average = {name: weight.clone() for name, weight in weights.items()}
        averages = [progress.average[name] for name in weights]
        get_ema_multi_avg_fn(1 - 1 / span)(averages, [*weights.values()], None)

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """The network holds its averaged weights for the length of the block."""
        weights = self.network.state_dict()
        latest = {name: weights[name].clone() for name in self.progress.average}
        self.network.load_state_dict(self.progress.average, strict=False)
        yield
        self.network.load_state_dict(latest, strict=False)

    def warmup_left(self) -> float:
        """From 1 to 0, over `warmup_steps` or the first third of the epochs if that is sooner."""
        progress, training = self.progress, self.settings.training
        by_steps = progress.steps_taken / training.warmup_steps if training.warmup_steps else 1
        return max(0, 1 - max(by_steps, 3 * progress.epoch / training.epochs))

    def _validate(self, validate: Validate) -> dict[str, float]:
        scores = [validate(self.network.eval()) if self.rank == 0 else {}]
        if worker_count() > 1:
            dist.broadcast_object_list(scores)
        return scores[0]

    def _end_epoch(self, scores: dict[str, float]) -> None:
        progress, (group,) = self.progress, self.optimizer.param_groups
        kept = is_new_best(progress.history, scores[SCORE], self.settings.training.min_epochs)
        scheduled, share = group["lr"], self._rate_share(progress.steps_taken)
        row = {
            "epoch": progress.epoch + 1,
            "seconds": progress.seconds + time.monotonic() - self._last_step,
            "learning_rate": scheduled * share,
            **progress.epoch_so_far(),
            **scores,
            KEPT: int(kept),
        }
        progress.history.append(row)
        if kept:
            weights = self.network.state_dict()
            progress.best_weights = {name: t.to("cpu", copy=True) for name, t in weights.items()}
        if not self.warmup_left() and share == 1:
            self.schedule.step(row[SCORE])
        progress.plateaus += group["lr"] < scheduled
        progress.epoch, progress.step = progress.epoch + 1, 0
        progress.loss_totals, progress.clips = {}, 0
        progress.seconds = progress.waiting_seconds = 0.0

    def save(self, path: Path) -> None:
        state = {name: getattr(self, name).state_dict() for name in (*_STATEFUL, "scaler")}
        torch.save(state | {"progress": vars(self.progress)}, path)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        for name in _STATEFUL:
            getattr(self, name).load_state_dict(state[name])
        if scaler := state.get("scaler"):  # a run may go on with another kind of GPU
            self.scaler.load_state_dict(scaler)
        self.progress = progress = Progress(**state["progress"])
        if isinstance(self.network, Jegal):
            rename_old_tensors(progress.average)
            rename_old_tensors(progress.best_weights)
        progress.average = {name: t.to(self.device) for name, t in progress.average.items()}
