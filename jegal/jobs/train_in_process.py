"""Training with one worker, in this process, which saves the wait for Ray and its processes."""

import logging
import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress

import torch

from jegal.cluster.machine import usable_cores
from jegal.cluster.nodes import MAX_CPUS_PER_WORKER, Placement, default_workers
from jegal.cluster.session import is_configured, is_open
from jegal.corpus.reading import Corpus
from jegal.errors import StorageError
from jegal.jobs.runs import Request
from jegal.jobs.train_worker import TrainingJob, final_error, train_worker
from jegal.media.clock import FRAME_RATE
from jegal.outages import KUBERNETES_JOB
from jegal.privacy import private_environment
from jegal.training.history import best_so_far
from jegal.training.loop import Loop

log = logging.getLogger(__name__)

# Of clips, over all epochs. With the small preset, one core trains on this much in about half a
# minute, so more workers could not win back the time that Ray takes to start.
_SECONDS_OF_A_SHORT_RUN = 3 * 3600


def needs_ray_train(request: Request) -> bool:
    """Whether even one worker does: to use a cluster, or to upload checkpoints as it trains."""
    on_a_cluster = is_configured() or is_open() or KUBERNETES_JOB in os.environ
    forced = os.environ.get("JEGAL_EXECUTOR") == "ray"
    return on_a_cluster or forced or not request.workspace.is_local


def place_in_process(corpus: Corpus, request: Request) -> Placement | None:
    """What the run would use in this process, or None if it is for Ray Train."""
    if needs_ray_train(request):
        return None
    training, cores, gpus = request.settings.training, usable_cores(), torch.cuda.device_count()
    most = 1 if not gpus and _is_short(corpus, request) else training.batch_size // 2
    if (training.workers or default_workers(cores, gpus, most)) > 1:
        return None
    # A GPU worker's CPUs are for its loader, which torch's own number of threads does not limit.
    cpus = min(cores, MAX_CPUS_PER_WORKER, cores if gpus else torch.get_num_threads())
    return Placement(1, cpus, gpus > 0)


def _is_short(corpus: Corpus, request: Request) -> bool:
    settings, seconds = request.settings, corpus.tracks("train").frames.sum() / FRAME_RATE
    if request.pretraining:  # an epoch has a clip for each second
        seconds *= settings.sync.clip_frames / FRAME_RATE
    return bool(settings.training.epochs * seconds <= _SECONDS_OF_A_SHORT_RUN)


def train_in_process(
    job: TrainingJob, place: Placement, report: Callable[[dict[str, float]], None] | None = None
) -> None:
    """`report` is given the best score so far, after each checkpoint."""
    run = job.run

    def save(loop: Loop) -> None:
        with run.own_checkpoint.writing() as path:
            loop.save(path)
        run.checkpoints.delete()  # any that Ray Train made are now out of date
        run.write("history", loop.progress.history)
        if report:
            report(best_so_far(loop.progress.history))

    log.info("Training %s in this process, with %s.", run.root.name, place.each)
    device = torch.device("cuda:0" if place.gpu else "cpu")
    with ExitStack() as stack:
        stack.enter_context(private_environment({"TOKENIZERS_PARALLELISM": "false"}))
        stack.enter_context(torch.random.fork_rng([device] if place.gpu else []))
        stack.enter_context(torch.enable_grad())  # which a notebook may have turned off
        stack.callback(torch.cuda.empty_cache)  # for the processes that score the model
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(place.threads)
        try:
            train_worker(job, device, run.last_checkpoint(), save)
        except Exception as error:
            logs = run.root / "traceback.txt"
            with suppress(StorageError):
                logs.write_bytes(traceback.format_exc().encode(errors="backslashreplace"))
            raise final_error(error, logs) from error
