"""Training under Ray Train: with several workers, or on a cluster."""

import logging
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from jegal.cluster.nodes import Placement, check_shared, place_workers
from jegal.cluster.pod_logs import kept_logs
from jegal.cluster.ray_internals import without_placement_cleaner
from jegal.cluster.reservations import own_reservation
from jegal.cluster.session import is_configured, log_folder, ray_session
from jegal.errors import JegalError, storage_fault
from jegal.jobs.runs import STATE, RunFolder
from jegal.jobs.train_worker import TrainingJob, final_error, train_worker
from jegal.plugins import Registered, registered, restore
from jegal.storage import Location
from jegal.training.history import best_so_far
from jegal.training.loop import Diverged, Loop
from jegal.workspace import copy_folder

log = logging.getLogger(__name__)

_RETRIES = 3
_MINUTES_TO_WAIT_FOR_NODES = 30  # Ray tries to place the workers for a minute at a time


def train_on_ray(job: TrainingJob, trial_place: Placement | None = None) -> None:
    """A sweep's trial is given its workers, and passes each epoch's score to Ray Tune."""
    run, training = job.run, job.settings.training
    with ray_session():
        from ray import train
        from ray.train.torch import TorchTrainer

        check_shared(job.corpus, writable=False)
        check_shared(run.root, writable=True)
        place = trial_place or place_workers(training.workers, training.batch_size // 2)
        log.info(
            "Training %s on %d worker(s) with %s each.", run.root.name, place.workers, place.each
        )
        run.divergence.delete()
        new_trainer = partial(
            TorchTrainer if is_configured() else without_placement_cleaner(TorchTrainer),
            # Ray's controller would unpickle a `train_loop_config`, and import all of training.
            partial(_work, job, place.threads, registered()),
            scaling_config=train.ScalingConfig(
                num_workers=place.workers,
                use_gpu=place.gpu,
                resources_per_worker={"CPU": place.cpus, "GPU": int(place.gpu)},
            ),
            run_config=train.RunConfig(
                name=run.checkpoints.name,
                storage_path=run.root.path,
                storage_filesystem=run.root.filesystem,
                checkpoint_config=train.CheckpointConfig(num_to_keep=2),
                callbacks=[_reporting_to_tune()] if trial_place else [],
                failure_config=train.FailureConfig(
                    _RETRIES, controller_failure_limit=_MINUTES_TO_WAIT_FOR_NODES
                ),
            ),
        )
        try:
            _fit_through_outages(new_trainer, run)
        except train.TrainingFailedError as error:
            raise final_error(_cause(error), kept_logs() or log_folder()) from error
    if run.divergence.exists():
        raise JegalError(run.divergence.read_bytes().decode())


def _reporting_to_tune() -> Any:
    from ray.tune.integration.ray_train import TuneReportCallback

    return TuneReportCallback()


def _cause(error: Any) -> BaseException:
    """Ray Train's errors hold what its controller or its workers raised.

    When one worker fails, the others fail too, so a cause that jegal knows is preferred.
    """
    workers = getattr(error, "worker_failures", {}).values()
    failures = filter(None, [getattr(error, "controller_failure", None), *workers])
    return next((f for f in failures if storage_fault(f) or isinstance(f, JegalError)), error)


def _fit_through_outages(new_trainer: Callable[[], Any], run: RunFolder) -> None:
    """Ray Train replaces lost workers, but gives up when its own controller cannot reach S3."""
    from ray.train import ControllerError

    for retries_left in range(_RETRIES, -1, -1):
        try:
            new_trainer().fit()
            return
        except ControllerError as error:
            if not retries_left or not storage_fault(_cause(error)):
                raise
            log.warning("The workspace cannot be reached. Waiting for it.")
            run.root.exists()  # which keeps trying for minutes


def _work(job: TrainingJob, threads: int, plugins: Registered) -> None:
    """What each of Ray Train's workers runs."""
    import ray.train.torch
    from ray.train import Checkpoint, CheckpointUploadMode

    restore(plugins)
    torch.set_num_threads(threads)
    run, context = job.run, ray.train.get_context()
    if context.get_world_rank() == 0:
        run.write("reservation", own_reservation())
    report = partial(ray.train.report, checkpoint_upload_mode=CheckpointUploadMode.ASYNC)
    idle = threading.Lock()  # one checkpoint is uploaded at a time, so they cannot fill the disk

    def upload(history: list, checkpoint: Checkpoint, name: str) -> Checkpoint:
        try:
            target = run.checkpoints / name
            copy_folder(Location.of(checkpoint.path), target)
            run.write("history", history)  # it never shows an epoch that was not saved
            return Checkpoint(target.path, context.get_storage().storage_filesystem)
        finally:
            idle.release()

    def save(loop: Loop) -> None:
        history = list(loop.progress.history)
        if loop.rank:
            report(best_so_far(history))
            return
        idle.acquire()
        folder = tempfile.mkdtemp(prefix="jegal-checkpoint-")  # Ray deletes it once uploaded
        loop.save(Path(folder, STATE))
        checkpoint = Checkpoint.from_directory(folder)
        report(best_so_far(history), checkpoint, checkpoint_upload_fn=partial(upload, history))

    if known := ray.train.get_checkpoint():  # the same one for every worker
        last: Location | None = run.checkpoints / Path(known.path).name / STATE
    else:
        last = run.own_checkpoint if run.own_checkpoint.exists() else None
    try:
        train_worker(job, ray.train.torch.get_device(), last, save)
    except Diverged as error:  # Ray Train would try again after an exception
        run.divergence.write_bytes(str(error).encode())
    idle.acquire()
