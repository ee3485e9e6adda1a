"""What each Ray Train worker runs. It needs the run's folder and the corpus, and not MLflow."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import ray.train
import ray.train.torch
import torch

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
from jegal.training.loop import Diverged, Loop

_STATE = "state.pt"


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
        for _ in trainer.run(context.get_world_size()):
            _report(loop, job.run)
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


def _report(loop: Loop, run: RunFolder) -> None:
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = None
        if loop.rank == 0:
            loop.save(Path(folder, _STATE))
            checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report(best_so_far(loop.progress.history), checkpoint)
    if loop.rank == 0:
        run.write("history", loop.progress.history)
