"""Handing a prepared run to Ray Train."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jegal.cluster.pod_logs import kept_logs
from jegal.cluster.ray_internals import without_placement_cleaner
from jegal.cluster.session import (
    Placement,
    check_shared,
    is_configured,
    log_folder,
    place_workers,
    ray_session,
)
from jegal.corpus.reading import Corpus
from jegal.errors import JegalError, StorageError, TransientError, storage_fault
from jegal.jobs.runs import RunFolder
from jegal.settings import Settings

log = logging.getLogger(__name__)

_RETRIES = 3
_MINUTES_TO_WAIT_FOR_NODES = 30  # Ray tries to place the workers for a minute at a time


class Trial(NamedTuple):
    """What a sweep decides for one of its runs."""

    parent_run: str
    placement: Placement
    callback: Any  # passes each epoch's score to Ray Tune


def run_workers(
    run: RunFolder,
    corpus: Corpus,
    settings: Settings,
    features: str | None,
    seen: list[str],
    trial: Trial | None,
) -> None:
    with ray_session():
        from ray import train
        from ray.train.torch import TorchTrainer

        from jegal.jobs.train_worker import TrainingJob, train_worker

        check_shared(corpus.root, writable=False)
        check_shared(run.root, writable=True)
        training = settings.training
        place = (
            trial.placement if trial else place_workers(training.workers, training.batch_size // 2)
        )
        each = "a GPU" if place.gpu else f"{place.cpus:g} CPU(s)"
        log.info("Training %s on %d worker(s) with %s each.", run.root.name, place.workers, each)
        job = TrainingJob(
            run=run,
            corpus=corpus.root,
            corpus_identity=corpus.identity(),
            features=features,
            seen=seen,
            settings=settings,
        )
        run.divergence.delete()
        new_trainer = partial(
            TorchTrainer if is_configured() else without_placement_cleaner(TorchTrainer),
            train_worker,
            train_loop_config={"job": job, "threads": max(1, int(place.cpus))},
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
                callbacks=[trial.callback] if trial else [],
                failure_config=train.FailureConfig(
                    _RETRIES, controller_failure_limit=_MINUTES_TO_WAIT_FOR_NODES
                ),
            ),
        )
        try:
            _fit_through_outages(new_trainer, run)
        except train.TrainingFailedError as error:
            if fault := _storage_fault_of(error):
                raise StorageError(f"{fault}; the same command resumes the training") from error
            cause = str(error).strip().splitlines()[-1][:300]
            logs = kept_logs() or log_folder()
            raise TransientError(
                f"training failed for good ({cause}); the logs are in {logs}, "
                "and the same command resumes it"
            ) from error
    if run.divergence.exists():
        raise JegalError(run.divergence.read_bytes().decode())


def _storage_fault_of(error: Any) -> str | None:
    """Ray Train's errors hold what its controller or its workers raised."""
    workers = getattr(error, "worker_failures", {}).values()
    failures = filter(None, [getattr(error, "controller_failure", None), *workers])
    return next(filter(None, map(storage_fault, failures)), None)


def _fit_through_outages(new_trainer: Callable[[], Any], run: RunFolder) -> None:
    """Ray Train replaces lost workers, but gives up when its own controller cannot reach S3."""
    from ray.train import ControllerError

    for retries_left in range(_RETRIES, -1, -1):
        try:
            new_trainer().fit()
            return
        except ControllerError as error:
            if not retries_left or not _storage_fault_of(error):
                raise
            log.warning("The workspace cannot be reached. Waiting for it.")
            run.root.exists()  # which keeps trying for minutes
