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

from jegal.errors import JegalError
from jegal.losses.gather import is_distributed
from jegal.models.inputs import to_device
from jegal.models.precision import compute_dtype
from jegal.settings import Settings
from jegal.training.history import KEPT, SCORE, is_new_best
from jegal.training.step import StepContext, compute_gradients

Gradients = Callable[[Any, Any, Settings, StepContext], dict[str, Tensor]]
Validate = Callable[[Any], dict[str, float]]
_STEPS_BETWEEN_CHECKPOINTS = 1000  # and after every epoch


class Diverged(JegalError):
    """Raised by every worker in the same step. Trying again would not help."""


@dataclass
class Progress:
    epoch: int = 0
    step: int = 0  # within the epoch
    steps_taken: int = 0
    plateaus: int = 0
    loss_totals: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    average: dict[str, Tensor] = field(default_factory=dict)  # the weights' moving average
    best_weights: dict[str, Tensor] = field(default_factory=dict)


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
        training = settings.training
        self.dtype = compute_dtype(training.precision, device)
        self.rank = dist.get_rank() if is_distributed() else 0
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
            began = time.monotonic()
            self.network.train()
            for parts in batches(progress.epoch, progress.step):
                self.step(parts)
                if progress.step % _STEPS_BETWEEN_CHECKPOINTS == 0:
                    yield progress
            with self._averaged():
                self._end_epoch(self._validate(validate), time.monotonic() - began)
            yield progress

    def step(self, parts: list[Any]) -> None:
        progress = self.progress
        place = [self.settings.training.seed, progress.epoch, progress.step, self.rank]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        parts = [to_device(part, self.device) for part in parts]
        context = StepContext(seed, self.warmup_left(), self.dtype)
        losses = self.gradients(self.network, parts, self.settings, context)
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        *values, norm = torch.stack([*losses.values(), nn.utils.get_total_norm(gradients)]).tolist()
        if not np.isfinite([*values, norm]).all():
            raise Diverged(
                f"the loss or its gradient is not finite in epoch {progress.epoch + 1}, step "
                f"{progress.step + 1}: lower training.learning_rate or raise loss.temperature. "
                "Earlier checkpoints are kept"
            )
        self.optimizer.step()
        for name, value in zip(losses, values, strict=True):
            progress.loss_totals[name] = progress.loss_totals.get(name, 0.0) + value
        progress.step += 1
        progress.steps_taken += 1
        if span := min(self.settings.training.averaging_steps, progress.steps_taken):
            for name, weight in self.network.named_parameters():
                before = progress.average.get(name, weight).to(self.device)
                progress.average[name] = before.detach().lerp(weight.detach(), 1 / span)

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
        if is_distributed():
            dist.broadcast_object_list(scores)
        return scores[0]

    def _end_epoch(self, scores: dict[str, float], seconds: float) -> None:
        progress = self.progress
        kept = is_new_best(progress.history, scores[SCORE], self.settings.training.min_epochs)
        row = {
            "epoch": progress.epoch + 1,
            "seconds": seconds,
            "learning_rate": self.optimizer.param_groups[0]["lr"],
            **{name: total / progress.step for name, total in progress.loss_totals.items()},
            **scores,
            KEPT: int(kept),
        }
        progress.history.append(row)
        if kept:
            weights = self.network.state_dict()
            progress.best_weights = {name: t.to("cpu", copy=True) for name, t in weights.items()}
        if not self.warmup_left():
            self.schedule.step(row[SCORE])
        progress.plateaus += self.optimizer.param_groups[0]["lr"] < row["learning_rate"]
        progress.epoch, progress.step = progress.epoch + 1, 0
        progress.loss_totals = {}

    def save(self, path: Path) -> None:
        state = {name: getattr(self, name).state_dict() for name in _STATEFUL}
        torch.save(state | {"progress": vars(self.progress)}, path)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        for name in _STATEFUL:
            getattr(self, name).load_state_dict(state[name])
        self.progress = Progress(**state["progress"])


_STATEFUL = ("network", "optimizer", "schedule")
