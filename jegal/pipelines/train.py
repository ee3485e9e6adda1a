"""Corpus → registered model, on Ray Train and MLflow."""

import hashlib
import json
import logging
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from jegal.corpus.clips import training_clips
from jegal.corpus.reading import Corpus
from jegal.errors import JegalError
from jegal.evaluation.protocol import plan_chunks
from jegal.models.folder import BACKBONE, DESCRIPTION, WEIGHTS
from jegal.pipelines.curves import following
from jegal.pipelines.features import backbone_folder, ensure_features
from jegal.pipelines.first_weights import check_fine_tuning, write_first_model
from jegal.pipelines.register import register_run
from jegal.pipelines.runs import Request, RunFolder
from jegal.platform.cluster import log_folder, place_workers, ray_session
from jegal.platform.tracking import Tracking
from jegal.platform.workspace import check_shared, copy_folder, exclusively
from jegal.settings import Settings, flatten
from jegal.storage import Location

log = logging.getLogger(__name__)

_RETRIES = 3
# These change how a run is carried out, and not what it learns.
_NOT_IN_RECIPE = {"preprocess": True, "training": {"workers", "micro_batch_size"}}


def train(corpus: Corpus, request: Request) -> str:
    """Returns the registered version. A run that was cut short resumes; a finished one stands."""
    tracking = Tracking(request.workspace)
    run, run_id = fit(corpus, request, tracking)
    return register_run(run, run_id, corpus, request.register_as, tracking).uri


def fit(
    corpus: Corpus, request: Request, tracking: Tracking, tags: dict[str, str] | None = None
) -> tuple[RunFolder, str]:
    """Train to the end; returns the run's folder and its id in MLflow."""
    settings = request.settings
    check_splits(corpus, settings)
    with ExitStack() as stack:
        init, backbone = _starting_points(corpus, request, stack)
        identity = ensure_features(corpus, backbone) if backbone else None
        recipe = settings.model_dump(mode="json", exclude=_NOT_IN_RECIPE) | {  # type: ignore[arg-type]
            "corpus": corpus.identity(),
            "backbone_weights": identity,
            "initial_weights": _digest((init / WEIGHTS).read_bytes()) if init else None,
        }
        name = request.name or f"run-{_digest(json.dumps(recipe).encode())}"
        run = RunFolder(request.workspace / f"runs/{name}")
        stack.enter_context(exclusively(run.root))
        run.claim(recipe)
        origin = {
            "corpus": corpus.identity(),
            "split_by": corpus.split_by,
            "synthetic": corpus.synthetic,
        }
        run_id = _mlflow_run(run, tracking, corpus, request, origin | (tags or {}))
        if (run.best / DESCRIPTION).exists():
            log.info("The run %s has already finished. A new --name trains it again.", name)
            with following(run, tracking, run_id, settings.training.epochs):
                return run, run_id
        if not run.read("started"):
            with tempfile.TemporaryDirectory() as folder:
                write_first_model(Path(folder), corpus, settings, init, backbone, origin)
                copy_folder(Location.of(folder), run.start)
            run.write("started", True)
        try:
            tracking.set_status(run_id, "RUNNING")
            with following(run, tracking, run_id, settings.training.epochs):
                _run_workers(run, corpus, settings, identity)
        except BaseException as error:
            with suppress(JegalError):
                tracking.set_status(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        # The description goes last: with it, the folder is a model.
        for file in (run.start / BACKBONE, run.start / DESCRIPTION):
            if file.exists():
                (run.best / file.name).write_bytes(file.read_bytes())
        tracking.set_status(run_id, "FINISHED")
    return run, run_id


def check_splits(corpus: Corpus, settings: Settings, scored: str = "validation") -> None:
    corpus.motion_shape  # noqa: B018 (refuses an empty or mixed corpus)
    lacking = None
    if not plan_chunks(corpus.tracks(scored), limit=2):
        lacking = f"two clips for its {scored} split"
    elif not training_clips(corpus.tracks("train"), settings.training, np.random.default_rng(0)):
        lacking = f"a clip of {settings.training.min_clip_seconds:g} s for its train split"
    if lacking:
        count = len(set(corpus.index["recording"].to_pylist()))
        raise JegalError(
            f"the corpus is too small to split: its {count} usable recording(s) do not give "
            f"{lacking}. Training needs at least 3 recordings, each with a few seconds of speech"
        )


def _starting_points(
    corpus: Corpus, request: Request, stack: ExitStack
) -> tuple[Path | None, Path | None]:
    """The folders of the model to fine-tune and of the RGB backbone, where there are any."""
    if request.init:
        folder = request.init.folder
        check_fine_tuning(folder, request.settings, corpus)
        return folder, folder if (folder / BACKBONE).exists() else None
    backbone = request.settings.model.backbone
    if backbone is None or len(corpus.motion_shape) == 1:  # a user's features need no backbone
        return None, None
    return None, stack.enter_context(backbone_folder(backbone, request.workspace))


def _mlflow_run(
    run: RunFolder, tracking: Tracking, corpus: Corpus, request: Request, tags: dict[str, Any]
) -> str:
    if (run_id := run.read("mlflow")) and tracking.has_run(run_id):
        return str(run_id)
    params = flatten(request.settings.model_dump() | {"preprocess": corpus.settings.model_dump()})
    params |= {"corpus.identity": corpus.identity(), "corpus.location": corpus.root}
    params |= {"init": request.init.name} if request.init else {}
    run_id = tracking.start_run(run.root.name, params, {k: str(v) for k, v in tags.items()})
    run.write("mlflow", run_id)
    return run_id


def _run_workers(run: RunFolder, corpus: Corpus, settings: Settings, backbone: str | None) -> None:
    with ray_session():
        from ray import train
        from ray.train.torch import TorchTrainer

        from jegal.pipelines.train_worker import Job, train_worker

        check_shared(corpus.root, writable=False)
        check_shared(run.root, writable=True)
        place = place_workers(settings.training.workers, most=settings.training.batch_size // 2)
        each = "a GPU" if place.gpu else f"{place.cpus:g} CPU(s)"
        log.info("Training %s on %d worker(s) with %s each.", run.root.name, place.workers, each)
        job = Job(
            run=run,
            corpus=corpus.root,
            corpus_identity=corpus.identity(),
            backbone=backbone,
            settings=settings,
        )
        run.divergence.delete()
        trainer = TorchTrainer(
            train_worker,
            train_loop_config={"job": job, "threads": max(1, int(place.cpus))},
            scaling_config=train.ScalingConfig(
                num_workers=place.workers,
                use_gpu=place.gpu,
                resources_per_worker={"CPU": place.cpus, "GPU": int(place.gpu)},
            ),
            run_config=train.RunConfig(
                name="checkpoints",
                storage_path=run.root.path,
                storage_filesystem=run.root.filesystem,
                checkpoint_config=train.CheckpointConfig(num_to_keep=2),
                failure_config=train.FailureConfig(max_failures=_RETRIES),
            ),
        )
        try:
            trainer.fit()
        except train.TrainingFailedError as error:
            cause = str(error).strip().splitlines()[-1][:300]
            raise JegalError(
                f"training failed {_RETRIES + 1} times ({cause}); the logs are in {log_folder()}, "
                "and the same command resumes it"
            ) from error
    if run.divergence.exists():
        raise JegalError(run.divergence.read_bytes().decode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]
