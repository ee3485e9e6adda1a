"""What each training worker does, in this process or under Ray Train. It needs no MLflow."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch

from jegal.background import repeating
from jegal.corpus.reading import Corpus
from jegal.errors import JegalError, StorageError, TransientError, storage_fault
from jegal.evaluation.validation import validating_trainer, validation_skill
from jegal.jobs.runs import RunFolder
from jegal.losses.gather import worker_count
from jegal.models.folder import BACKBONE, WEIGHTS, load_trainable, read_description, save_weights
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.networks import has_released_shape
from jegal.models.jegal import Jegal
from jegal.registry.loading import fetched
from jegal.settings import Settings
from jegal.storage import Location
from jegal.training.loop import Loop

_STATUS_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    run: RunFolder
    corpus: Location
    corpus_identity: str
    features: str | None
    seen: list[str]  # fingerprints that the initial weights were trained on
    settings: Settings


def train_worker(
    job: TrainingJob,
    device: torch.device,
    checkpoint: Location | None,
    save: Callable[[Loop], None],
) -> None:
    """Train from `checkpoint` to the end. Every worker calls `save` when a new one is due."""
    run, corpus = job.run, Corpus(job.corpus)
    if corpus.identity() != job.corpus_identity:
        raise JegalError(f"{job.corpus} has changed since this run began")
    with fetched(str(run.start), run.root) as start:
        network = load_trainable(start.folder, read_description(start.folder))
    trainer = validating_trainer(network, corpus, job.features, job.settings, device, job.seen)
    loop = trainer.loop
    if checkpoint:
        with checkpoint.local_copy() as path:
            loop.restore(path)

    status = repeating(lambda: run.write("status", trainer.status), _STATUS_SECONDS)
    with nullcontext() if loop.rank else status:
        for _ in trainer.run(worker_count()):
            save(loop)
    if loop.rank:
        return

    run.write("history", loop.progress.history)
    with (run.best / WEIGHTS).writing() as path:
        save_weights(path, loop.progress.best_weights)
    if isinstance(network, Jegal):
        network.load_state_dict(loop.progress.best_weights)
        skill = validation_skill(network, corpus, job.features, job.settings, device, job.seen)
        run.write("skill", skill and skill.model_dump())
    if isinstance(network, SyncNetwork) and has_released_shape(network.settings):
        with (run.best / BACKBONE).writing() as path:  # for its fast, frozen form
            save_weights(path, loop.progress.best_weights, network.settings.steady_mask)


def final_error(failure: BaseException, logs: object) -> Exception:
    """What the user is told when a worker's `failure` has ended the training."""
    if fault := storage_fault(failure):
        return StorageError(f"{fault}; the same command resumes the training")
    if isinstance(failure, JegalError) and not isinstance(failure, TransientError):
        return JegalError(str(failure))
    cause = f"{type(failure).__name__}: {failure}".strip().splitlines()[-1][:300]
    return TransientError(
        f"training failed for good ({cause}); the logs are in {logs}, "
        "and the same command resumes it"
    )
