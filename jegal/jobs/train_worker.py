"""What each Ray Train worker runs. It needs the run's folder and the corpus, and not MLflow."""

import tempfile
import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ray.train
import ray.train.torch
import torch
from ray.train import Checkpoint, CheckpointUploadMode

from jegal.background import repeating
from jegal.cluster.reservations import own_reservation
from jegal.corpus.reading import Corpus
from jegal.errors import JegalError
from jegal.evaluation.validation import validating_trainer, validation_skill
from jegal.jobs.runs import RunFolder
from jegal.models.folder import BACKBONE, WEIGHTS, load_trainable, read_description, save_weights
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.networks import has_released_shape
from jegal.models.jegal import Jegal
from jegal.plugins import Registered, registered, restore
from jegal.registry.loading import fetched
from jegal.settings import Settings
from jegal.storage import Location
from jegal.training.history import best_so_far
from jegal.training.loop import Diverged
from jegal.training.trainer import Trainer
from jegal.workspace import copy_folder

_STATE = "state.pt"
_ASYNC = CheckpointUploadMode.ASYNC
_STATUS_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    run: RunFolder
    corpus: Location
    corpus_identity: str
    features: str | None
    seen: list[str]  # fingerprints that the initial weights were trained on
    settings: Settings
    plugins: Registered = field(default_factory=registered)


def train_worker(config: dict) -> None:
    job: TrainingJob = config["job"]
    restore(job.plugins)
    context = ray.train.get_context()
    rank, device = context.get_world_rank(), ray.train.torch.get_device()
    torch.set_num_threads(config["threads"])
    if rank == 0:
        job.run.write("reservation", own_reservation())
    corpus = Corpus(job.corpus)
    if corpus.identity() != job.corpus_identity:
        raise JegalError(f"{job.corpus} has changed since this run began")
    with fetched(str(job.run.start), job.run.root) as start:
        network = load_trainable(start.folder, read_description(start.folder))
    trainer = validating_trainer(network, corpus, job.features, job.settings, device, job.seen)
    loop = trainer.loop
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            loop.restore(Path(folder, _STATE))

    try:
        _train(trainer, job.run, context.get_world_size())
    except Diverged as error:
        job.run.divergence.write_bytes(str(error).encode())
        return
    if rank == 0:
        job.run.write("history", loop.progress.history)
        with (job.run.best / WEIGHTS).writing() as path:
            save_weights(path, loop.progress.best_weights)
        if isinstance(network, Jegal):
            network.load_state_dict(loop.progress.best_weights)
            skill = validation_skill(network, corpus, job.features, job.settings, device, job.seen)
            job.run.write("skill", skill and skill.model_dump())
        if isinstance(network, SyncNetwork) and has_released_shape(network.settings):
            with (job.run.best / BACKBONE).writing() as path:  # for its fast, frozen form
                save_weights(path, loop.progress.best_weights, network.settings.steady_mask)


def _train(trainer: Trainer, run: RunFolder, workers: int) -> None:
    loop = trainer.loop
    if loop.rank:
        for _ in trainer.run(workers):
            ray.train.report(best_so_far(loop.progress.history), checkpoint_upload_mode=_ASYNC)
        return
    idle = threading.Lock()  # one checkpoint is uploaded at a time, so they cannot fill the disk

    def upload(history: list, checkpoint: Checkpoint, name: str) -> Checkpoint:
        try:
            target = run.checkpoints / name
            copy_folder(Location.of(checkpoint.path), target)
            run.write("history", history)  # it never shows an epoch that was not saved
            return Checkpoint(target.path, ray.train.get_context().get_storage().storage_filesystem)
        finally:
            idle.release()

    with repeating(lambda: run.write("status", trainer.status), _STATUS_SECONDS):
        for progress in trainer.run(workers):
            idle.acquire()
            folder = tempfile.mkdtemp(prefix="jegal-checkpoint-")  # Ray deletes it once uploaded
            loop.save(Path(folder, _STATE))
            ray.train.report(
                best_so_far(progress.history),
                Checkpoint.from_directory(folder),
                checkpoint_upload_mode=_ASYNC,
                checkpoint_upload_fn=partial(upload, list(progress.history)),
            )
    idle.acquire()
