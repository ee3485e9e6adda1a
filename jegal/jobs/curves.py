"""Reporting a run's progress to the user and to MLflow, from a thread of the driver."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from jegal.background import repeating
from jegal.jobs.runs import RunFolder
from jegal.registry.client import Registry
from jegal.training.history import SCORE, speed_summary

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


@contextmanager
def reporting_progress(
    run: RunFolder, registry: Registry, run_id: str, epochs: int
) -> Iterator[None]:
    """The run's history file is the record, so what MLflow misses while away is sent later."""
    sent = registry.logged_steps(run_id, "loss")
    shown, last_status = set(sent), run.read("status")

    def catch_up() -> None:
        nonlocal last_status
        history = run.read("history") or []
        for row in history:
            if row["epoch"] not in shown:
                log.info("Epoch %d of %d: %s", row["epoch"], epochs, _summary(row))
                shown.add(row["epoch"])
        status = run.read("status")  # a long epoch writes it now and then
        if status and status != last_status and status["epoch"] > len(history):
            place = "Epoch {epoch} of {epochs}, step {step:,} of {steps:,}"
            log.info("%s: %s", place.format(epochs=epochs, **status), _summary(status))
        last_status = status
        send_curves(history, registry, run_id, sent)

    with repeating(catch_up, _POLL_SECONDS):
        yield
    catch_up()


def _summary(row: dict[str, float]) -> str:
    terms = [f"{k.removesuffix('_loss')} {v:.3f}" for k, v in row.items() if k.endswith("_loss")]
    loss = f"loss {row['loss']:.3f}" + (f" ({', '.join(terms)})" if terms else "")
    if SCORE not in row:
        return f"{loss} ({speed_summary(row)})"
    timing = f"{row['seconds']:.0f} s"
    if "clips_per_second" in row:  # which a run that an earlier release began may lack
        timing += f", {speed_summary(row)}"
    return f"{loss}, validation score {row[SCORE]:.1f} ({timing})"


def send_curves(
    history: list[dict[str, float]], registry: Registry, run_id: str, sent: set[int]
) -> None:
    """Log the epochs that are not in `sent`, and add them to it."""
    for row in history:
        if (epoch := int(row["epoch"])) not in sent:
            registry.log_metrics(run_id, {k: v for k, v in row.items() if k != "epoch"}, epoch)
            sent.add(epoch)
