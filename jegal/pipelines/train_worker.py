"""What each Ray Train worker runs. It needs the run's folder and the corpus, and not MLflow."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import ray.train
import ray.train.torch
import torch

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.errors import JegalError
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise, validation_score
from jegal.models.folder import WEIGHTS, load_network, read_description, save_weights
from jegal.models.jegal import Jegal
from jegal.pipelines.runs import RunFolder
from jegal.platform.loading import fetched
from jegal.platform.reservations import own_reservation
from jegal.settings import Settings
from jegal.storage import Location
from jegal.tasks.encoder import Encoder
from jegal.training.batches import Batches
from jegal.training.history import SCORE, standing
from jegal.training.loop import Diverged, Loop

_STATE = "state.pt"
_CURVES = ("retrieval_r10", "retrieval_r10_matched", "spotting", "spotting_swapped", "speaker_2")


@dataclass(frozen=True, kw_only=True)
class Job:
    run: RunFolder
    corpus: Location
    corpus_identity: str
    backbone: str | None
    settings: Settings


def train_worker(config: dict) -> None:
    job: Job = config["job"]
    context = ray.train.get_context()
    rank, device = context.get_world_rank(), ray.train.torch.get_device()
    torch.set_num_threads(config["threads"])
    if rank == 0:
        job.run.write("reservation", own_reservation())
    corpus = Corpus(job.corpus)
    if corpus.identity() != job.corpus_identity:
        raise JegalError(f"{job.corpus} has changed since this run began")
    with fetched(str(job.run.start), job.run.root) as start:
        network = load_network(start.folder, read_description(start.folder))
    loop = Loop(network, job.settings, device)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            loop.restore(Path(folder, _STATE))

    read = SampleReader(corpus.root, job.backbone)
    batches = Batches(
        tracks=corpus.tracks("train"),
        read=read,
        network=network,
        settings=job.settings.training,
        rank=rank,
        workers=context.get_world_size(),
    )
    limit = job.settings.evaluation.max_validation_clips
    chunks = plan_chunks(corpus.tracks("validation"), limit, quick=True)

    def validate(network: Jegal) -> dict[str, float]:
        encoder = Encoder(network, device, loop.dtype)
        metrics = summarise(embed_chunk(encoder, read, chunk) for chunk in chunks)
        curves = {f"validation_{name}": metrics[name] for name in _CURVES if name in metrics}
        return {SCORE: validation_score(metrics), **curves}

    try:
        for _ in loop.run(batches, validate):
            _report(loop, job.run)
    except Diverged as error:
        job.run.divergence.write_bytes(str(error).encode())
        return
    if rank == 0:
        job.run.write("history", loop.progress.history)
        with (job.run.best / WEIGHTS).writing() as path:
            save_weights(path, loop.progress.best_weights)


def _report(loop: Loop, run: RunFolder) -> None:
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = None
        if loop.rank == 0:
            loop.save(Path(folder, _STATE))
            checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report(standing(loop.progress.history), checkpoint)
    if loop.rank == 0:
        run.write("history", loop.progress.history)
