"""Passing a run's progress to the user and to MLflow, off the training's own path."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jegal.errors import JegalError
from jegal.pipelines.runs import RunFolder
from jegal.platform.tracking import Tracking
from jegal.training.loop import SCORE

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


@contextmanager
def following(run: RunFolder, tracking: Tracking, run_id: str, epochs: int) -> Iterator[None]:
    """The run's history file is the record, so what MLflow misses while away is sent later."""
    sent = tracking.logged_steps(run_id, "loss")
    shown = set(sent)
    finished = threading.Event()

    def catch_up() -> None:
        history = {int(row.pop("epoch")): row for row in run.read("history") or []}
        for epoch in sorted(history.keys() - shown):
            loss, score, seconds = (history[epoch][key] for key in ("loss", SCORE, "seconds"))
            message = "Epoch %d of %d: loss %.3f, validation score %.1f (%.0f s)"
            log.info(message, epoch, epochs, loss, score, seconds)
            shown.add(epoch)
        for epoch in sorted(history.keys() - sent):
            tracking.log_metrics(run_id, history[epoch], step=epoch)
            sent.add(epoch)

    def poll() -> None:
        while not finished.wait(_POLL_SECONDS):
            with suppress(JegalError, OSError):
                catch_up()

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
    thread.join()
    catch_up()
