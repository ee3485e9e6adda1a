"""One trial of a sweep: an ordinary training run, which reports its scores to Ray Tune."""

import json
import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from jegal.cluster.nodes import Placement
from jegal.corpus.reading import Corpus
from jegal.errors import one_line, storage_fault
from jegal.jobs.runs import Request, RunFolder, digest
from jegal.plugins import Registered, registered, restore
from jegal.registry.client import Registry
from jegal.registry.loading import fetched
from jegal.settings import with_values
from jegal.storage import Location
from jegal.training.history import best_so_far


@dataclass(frozen=True, kw_only=True)
class Sweep:
    folder: RunFolder
    corpus: Location
    request: Request
    parent_run: str
    placement: Placement
    in_process: bool  # a trial's own process is its one worker, with no Ray Train
    tracking_uri: str | None  # None for the workspace's own database
    plugins: Registered = field(default_factory=registered)


def trial_run(sweep: RunFolder, values: dict[str, Any]) -> RunFolder:
    """Named by its values, so that a resumed sweep finds what the trial had done."""
    name = f"{sweep.root.name[:80]}-{digest(json.dumps(values, sort_keys=True).encode())}"
    return RunFolder(sweep.root.parent / name)


def run_trial(values: dict[str, Any], sweep: Sweep) -> None:
    from ray import tune
    from ray.exceptions import RayActorError

    run = trial_run(sweep.folder, values)
    # Replaying earlier epochs rebuilds the scheduler's and the searcher's knowledge after a kill.
    # A trial that was stopped is stopped again here, before it has cost anything.
    history = run.read("history") or []
    for epochs in range(len(history)):
        tune.report(best_so_far(history[: epochs + 1]))
    if run.finished:
        return
    run.write("failure", None)
    run.write("storage-fault", None)
    try:
        _train(run, values, sweep)
    except RayActorError:  # the trial was stopped, or it lost a worker and Tune will retry it
        raise
    except Exception as error:  # some settings diverge, or are incompatible
        if fault := storage_fault(error):  # not this trial's own, so it ends the sweep
            run.write("storage-fault", fault)
            raise
        run.write("failure", one_line(error))
        tune.report(best_so_far([]))


def _train(run: RunFolder, values: dict[str, Any], sweep: Sweep) -> None:
    from ray import tune

    from jegal.jobs.train import fit
    from jegal.jobs.train_cluster import train_on_ray
    from jegal.jobs.train_in_process import train_in_process

    if sweep.in_process:
        run_workers = partial(train_in_process, place=sweep.placement, report=tune.report)
    else:
        run_workers = partial(train_on_ray, trial_place=sweep.placement)
    if not (sweep.in_process and sweep.placement.gpu):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray shows this process GPUs that are not its own
    if sweep.tracking_uri:
        os.environ["MLFLOW_TRACKING_URI"] = sweep.tracking_uri
    restore(sweep.plugins)
    asked = sweep.request
    with fetched(asked.init.name, asked.workspace) if asked.init else nullcontext() as init:
        settings = with_values(asked.settings, values)
        request = replace(asked, settings=settings, name=run.root.name, init=init)
        fit(Corpus(sweep.corpus), request, Registry(asked.workspace), run_workers, sweep.parent_run)
