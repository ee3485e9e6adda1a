"""Corpus → registered model, with its curves in MLflow."""

import json
import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jegal.corpus.epochs import cut_tracks, draw_sync_epoch
from jegal.corpus.overlap import training_marks
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.track import Track
from jegal.errors import JegalError
from jegal.evaluation.protocol import has_two_clips
from jegal.evaluation.sync import plan_sync
from jegal.hub import BUNDLED
from jegal.jobs.curves import reporting_progress, send_curves
from jegal.jobs.features import (
    backbone_folder,
    check_crops,
    ensure_audio_features,
    ensure_features,
    ensure_image_features,
)
from jegal.jobs.recipes import settings_in_recipe
from jegal.jobs.register import register_run
from jegal.jobs.runs import Request, RunFolder, digest, unnamed_run
from jegal.jobs.train_cluster import train_on_ray
from jegal.jobs.train_in_process import place_in_process, train_in_process
from jegal.jobs.train_worker import TrainingJob
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import is_named
from jegal.losses.extra import check_losses
from jegal.models.folder import BACKBONE, DESCRIPTION, WEIGHTS, read_description
from jegal.registry.client import Registry
from jegal.settings import SyncSettings, TrainingSettings, flatten
from jegal.storage import Location
from jegal.training.build import (
    build_model,
    build_sync_model,
    check_backbone,
    check_fine_tuning,
    encoder_revisions,
    reads_crops,
    trained_on,
)
from jegal.workspace import copy_folder, exclusively

log = logging.getLogger(__name__)


def train(corpus: Corpus, request: Request) -> str:
    """Returns the registered version. An interrupted run resumes; a finished one is reused."""
    registry = Registry(request.workspace)

    def run_workers(job: TrainingJob) -> None:
        if place := place_in_process(corpus, request):
            train_in_process(job, place)
        else:
            train_on_ray(job)

    run, run_id = fit(corpus, request, registry, run_workers)
    with exclusively(run.root):  # or a second command could register it too
        return register_run(run, run_id, corpus, request.register_as, registry).uri


class Prepared(NamedTuple):
    run: RunFolder
    init: Path | None  # the folders of the model to fine-tune and of the backbone
    backbone: Path | None
    features: str | None  # what is read in place of keypoints


def prepare(
    corpus: Corpus, request: Request, stack: ExitStack, kind: str, more: dict[str, str]
) -> Prepared:
    """Check the request and claim its folder, which stays ours until `stack` closes."""
    check_splits(corpus, request)
    check_losses(request.settings.loss)
    init, backbone, features = _starting_points(corpus, request, stack)
    seen = training_marks(corpus, trained_on(init, backbone))
    held_out = corpus.tracks("validation", without=seen)
    if not (plan_sync(held_out, 2) if request.pretraining else has_two_clips(held_out)):
        raise JegalError(
            "this run, or the model that it starts from, is trained on the validation split of "
            f"{corpus.root}: give that split other recordings in the manifest"
        )
    recipe = settings_in_recipe(request.settings, request.pretraining) | more
    recipe |= {
        "kind": kind,
        "corpus": corpus.identity(),
        "backbone_weights": features,
        "encoder_revisions": None
        if init or request.pretraining
        else " ".join(encoder_revisions(request.settings.model).values()),
        "backbone_model": digest((backbone / WEIGHTS).read_bytes()) if backbone else None,
        "initial_weights": digest((init / WEIGHTS).read_bytes()) if init else None,
    }
    runs = request.workspace / "runs"
    run = RunFolder(runs / request.name) if request.name else unnamed_run(runs, recipe)
    stack.enter_context(exclusively(run.root))
    run.claim(recipe)
    return Prepared(run, init, backbone, features)


def fit(
    corpus: Corpus,
    request: Request,
    registry: Registry,
    run_workers: Callable[[TrainingJob], None],
    parent_run: str | None = None,
) -> tuple[RunFolder, str]:
    """Train to the end; returns the run's folder and its id in MLflow."""
    settings = request.settings
    with ExitStack() as stack:
        kind = "pretrain" if request.pretraining else "run"
        run, init, backbone, features = prepare(corpus, request, stack, kind, {})
        parent = {"mlflow.parentRunId": parent_run} if parent_run else {}
        run_id = mlflow_run(run, registry, corpus, request, parent)
        if run.finished:
            log.warning("%s has already finished. A new --name trains it again.", run.root.name)
            send_curves(
                run.read("history"), registry, run_id, registry.logged_steps(run_id, "loss")
            )
            return run, run_id
        if not run.read("started"):
            with tempfile.TemporaryDirectory() as scratch:
                folder, origin = Path(scratch), _origin(corpus)
                if request.pretraining:
                    build_sync_model(folder, corpus, settings, init, origin)
                else:
                    build_model(folder, corpus, settings, init, backbone, origin, features)
                copy_folder(Location.of(folder), run.start)
                if init:  # an exported model may bring its encoders
                    copy_folder(Location.of(init) / BUNDLED, run.start / BUNDLED)
            run.write("started", True)
        job = TrainingJob(
            run=run,
            corpus=corpus.root,
            corpus_identity=corpus.identity(),
            features=features,
            seen=training_marks(corpus, trained_on(init, backbone)),
            settings=settings,
        )
        try:
            registry.set_status(run_id, "RUNNING")
            with reporting_progress(run, registry, run_id, settings.training.epochs):
                run_workers(job)
        except BaseException as error:
            with suppress(JegalError):
                registry.set_status(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        if (run.start / BACKBONE).exists():
            (run.best / BACKBONE).write_bytes((run.start / BACKBONE).read_bytes())
        copy_folder(run.start / BUNDLED, run.best / BUNDLED)
        described = json.loads((run.start / DESCRIPTION).read_bytes())
        described["skill"] = run.read("skill")
        (run.best / DESCRIPTION).write_bytes(json.dumps(described, indent=2).encode())
        registry.set_status(run_id, "FINISHED")
    return run, run_id


def build_untrained(folder: Path, corpus: Corpus, request: Request) -> None:
    """Write the JEGAL model that `fit` would start from."""
    check_losses(request.settings.loss)
    corpus.motion_shape  # noqa: B018 (refuses an empty or mixed corpus)
    if not _has_negatives(corpus.tracks("train"), request.settings.training):
        raise JegalError(f"the train split of {corpus.root} has fewer than two clips with words")
    with ExitStack() as stack:
        init, backbone, features = _starting_points(corpus, request, stack)
        build_model(folder, corpus, request.settings, init, backbone, _origin(corpus), features)


def _origin(corpus: Corpus) -> dict[str, Any]:
    return {"corpus": corpus.identity(), "split_by": corpus.split_by, "synthetic": corpus.synthetic}


def check_splits(corpus: Corpus, request: Request, scored: str = "validation") -> None:
    corpus.motion_shape  # noqa: B018 (refuses an empty or mixed corpus)
    settings, lacking = request.settings, None
    if request.pretraining:
        _check_sync_input(corpus, settings.sync)
        if not plan_sync(corpus.tracks(scored), limit=1):
            lacking = f"5 s in one shot, with sound, for its {scored} split"
        elif not draw_sync_epoch(corpus.tracks("train"), settings, 0).batches:
            lacking = (
                f"{settings.sync.clip_frames} frames in one shot, with sound, for its train split"
            )
    elif not corpus.has_words:
        raise JegalError(
            f"{corpus.root} has no words, so it serves `pretrain` alone: preprocess its recordings "
            "into a new corpus, with transcripts or with --asr"
        )
    elif not has_two_clips(corpus.tracks(scored)):
        lacking = f"two clips for its {scored} split"
    elif not _has_negatives(corpus.tracks("train"), settings.training):
        lacking = f"two clips of {settings.training.min_clip_seconds:g} s for its train split"
    if lacking:
        count = len(set(corpus.index["recording"].to_pylist()))
        raise JegalError(
            f"the corpus is too small to split: its {count} usable recording(s) do not give "
            f"{lacking}. Training needs at least 3 recordings, each with a few seconds of speech"
        )


def _has_negatives(tracks: Sequence[Track], settings: TrainingSettings) -> bool:
    """A single clip has no negatives. Lengths are random, so a few epochs are drawn."""
    rng = np.random.default_rng(0)
    return any(len(cut_tracks(tracks, settings, rng)) > 1 for _ in range(20))


def _check_sync_input(corpus: Corpus, settings: SyncSettings) -> None:
    shape = corpus.motion_shape
    if corpus.layout is None:
        raise JegalError(f"{corpus.root} holds features, and GestSync reads keypoints or crops")
    if settings.input == "rgb":
        if settings.steady_mask and check_crops(corpus) and corpus.settings.crops != "steady":
            raise JegalError(
                f"the mask in the crops of {corpus.root} follows the jaw, which gives the speech "
                "away: preprocess into a new corpus with --set preprocess.crops=steady"
            )
        return
    if settings.hands and not (corpus.settings.hands and shape[0] == skeleton.POINTS):
        raise JegalError(f"sync.hands is set, but {corpus.root} has no points of the hands")
    if not is_named(corpus.layout):
        log.warning("All %d points are read. Make sure that none is on the mouth or jaw.", shape[0])
    if settings.input == "keypoint_image" and not is_named(corpus.layout):
        raise JegalError(f"the points of {corpus.root} have no names, so they cannot be drawn")


def _starting_points(
    corpus: Corpus, request: Request, stack: ExitStack
) -> tuple[Path | None, Path | None, str | None]:
    """The last three fields of `Prepared`."""
    settings, init = request.settings, request.init.folder if request.init else None
    if request.pretraining:
        return init, None, check_crops(corpus) if settings.sync.input == "rgb" else None
    if init:
        check_fine_tuning(init, settings, corpus)
        before = read_description(init).inputs
        ensure_audio_features(corpus, settings.model, before.audio_revision)
        return init, init, ensure_features(corpus, init)
    revisions = encoder_revisions(settings.model)
    if rgb := reads_crops(settings.model):
        check_crops(corpus)
        if corpus.settings.crops != "steady":
            log.warning(
                "The mask in this corpus's crops follows the jaw, so the model may read speech "
                "from its edge, and gets no sync head. preprocess.crops=steady avoids both."
            )
    ensure_audio_features(corpus, settings.model, revisions.get("audio_revision"))
    if revision := revisions.get("visual_revision"):
        return None, None, ensure_image_features(corpus, settings.model, revision)
    if rgb:
        return None, None, CROPS
    if settings.model.backbone is None or len(corpus.motion_shape) == 1:
        return None, None, None  # a user's features need no backbone
    folder = stack.enter_context(backbone_folder(settings.model.backbone, request.workspace))
    check_backbone(folder, settings, corpus)
    if settings.model.tune_backbone and read_description(folder).inputs.visual == "rgb":
        return None, folder, check_crops(corpus)
    return None, folder, ensure_features(corpus, folder)


def mlflow_run(
    run: RunFolder, registry: Registry, corpus: Corpus, request: Request, tags: dict[str, Any]
) -> str:
    if (run_id := run.read("mlflow")) and registry.has_run(run_id):
        return str(run_id)
    params = flatten(request.settings.model_dump() | {"preprocess": corpus.settings.model_dump()})
    params |= {"corpus.identity": corpus.identity(), "corpus.location": corpus.root}
    params |= {"init": request.init.name} if request.init else {}
    run_id = registry.start_run(
        run.root.name, params, {k: str(v) for k, v in (_origin(corpus) | tags).items()}
    )
    run.write("mlflow", run_id)
    return run_id
