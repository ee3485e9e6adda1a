"""A search over settings, on Ray Tune with Optuna and ASHA. Trials are ranked by task scores."""

import json
import logging
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import optuna

from jegal.backups import write_output
from jegal.cluster.nodes import check_shared, off_the_head, place_workers, planned_nodes
from jegal.cluster.pod_logs import kept_logs
from jegal.cluster.reservations import release
from jegal.cluster.session import log_folder, ray_session
from jegal.corpus.reading import Corpus
from jegal.errors import JegalError, StorageError
from jegal.jobs.curves import send_curves
from jegal.jobs.register import register_run
from jegal.jobs.runs import Request, RunFolder
from jegal.jobs.sweep_report import TASKS, short, write_report
from jegal.jobs.sweep_trial import Sweep, run_trial, trial_run
from jegal.jobs.train import mlflow_run, prepare
from jegal.jobs.train_in_process import needs_ray_train
from jegal.privacy import private_environment
from jegal.registry.client import Registry
from jegal.settings.space import Axis, Plan, plan_trials
from jegal.storage import Location
from jegal.training.history import SCORE, best_epoch, best_so_far

log = logging.getLogger(__name__)

_RANDOM_TRIALS = 5  # before Optuna's model of the scores takes over
_DRIVER_BYTES = 1500 * 2**20  # a trial's own process, and Ray Train's controller beside it
_WORKER_BYTES = 1500 * 2**20
_TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # --init may be a relative path
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


class Swept(NamedTuple):
    model: str
    trials: list[dict[str, Any]]  # the best first
    folder: Location


def sweep(
    corpus: Corpus, request: Request, space: dict[str, Axis], trials: int, stop_early: bool = True
) -> Swept:
    """The same request resumes a sweep that was cut short."""
    if trials < 1:
        raise JegalError("--trials must be at least 1")
    registry, searched = Registry(request.workspace), {"over": json.dumps(space, sort_keys=True)}
    with ExitStack() as stack:
        folder = prepare(corpus, request, stack, "sweep", searched).run
        parent = mlflow_run(folder, registry, corpus, request, searched)
        plan = plan_trials(
            space, trials, folder.read("trials") or [], request.settings.training.seed
        )
        workers = request.settings.training.workers or 1
        in_process = workers == 1 and not needs_ray_train(request)
        try:
            registry.set_status(parent, "RUNNING")
            with ray_session():
                check_shared(corpus.root, writable=False)
                check_shared(folder.root, writable=True)
                at_once = _trials_at_once(workers, plan.total)
                shared = Sweep(
                    folder=folder,
                    corpus=corpus.root,
                    request=request,
                    parent_run=parent,
                    placement=place_workers(workers * at_once, 0)._replace(workers=workers),
                    in_process=in_process,
                    tracking_uri=os.environ.get("MLFLOW_TRACKING_URI"),
                )
                name = folder.root.name
                log.info("Sweeping %s: %d trials, %d at a time.", name, plan.total, at_once)
                _search(shared, space, plan, at_once, stop_early)
                logs = str(kept_logs() or log_folder())
            return _conclude(shared, corpus, space, registry, logs)
        except BaseException as error:
            with suppress(JegalError):
                _mark_ended(
                    folder, registry, "FAILED" if isinstance(error, Exception) else "KILLED"
                )
            raise


def _trials_at_once(workers: int, trials: int) -> int:
    nodes = [node for node in planned_nodes() if node.cpus]
    slots = sum(node.gpus for node in nodes) or sum(node.cpus for node in nodes)
    fitting = sum(node.memory for node in nodes) / (_DRIVER_BYTES + workers * _WORKER_BYTES)
    return max(1, int(min(trials, slots // workers, fitting)))


def _conclude(
    shared: Sweep, corpus: Corpus, space: dict[str, Axis], registry: Registry, logs: str
) -> Swept:
    """Write the report, and register the best trial."""
    folder, parent, name = shared.folder, shared.parent_run, shared.request.register_as
    for values in folder.read("trials"):
        if fault := trial_run(folder, values).read("storage-fault"):
            raise StorageError(f"{fault}; the same command resumes the sweep")
    rows = [_summarise_trial(folder, values, registry) for values in folder.read("trials")]
    rows.sort(key=lambda row: (row["status"] != "finished", -row[SCORE]))
    if rows[0]["status"] != "finished":
        cause = next((row["failure"] for row in rows if row["failure"]), f"the logs are in {logs}")
        raise JegalError(f"no trial finished: {cause}")
    with tempfile.TemporaryDirectory() as scratch:
        report = write_report(Path(scratch), rows, space, corpus.synthetic)
        registry.log_files(parent, report)
        for file in report:
            write_output(folder.root / file.name, file.read_bytes())
    best = trial_run(folder, rows[0]["settings"])
    version = register_run(best, best.read("mlflow"), corpus, name, registry)
    registry.log_metrics(parent, {f"best_{SCORE}": rows[0][SCORE]})
    registry.set_status(parent, "FINISHED")
    return Swept(version.uri, rows, folder.root)


def _mark_ended(folder: RunFolder, registry: Registry, status: str) -> None:
    """Otherwise MLflow would show the sweep and its unfinished trials as running for ever."""
    trials = [trial_run(folder, values) for values in folder.read("trials") or []]
    for run in (folder, *trials):
        if (run_id := run.read("mlflow")) and not run.finished and not run.read("failure"):
            registry.set_status(run_id, status if run is folder else "KILLED")


@private_environment(_TUNE_ENVIRONMENT, silenced=["optuna"])
def _search(
    shared: Sweep, space: dict[str, Axis], plan: Plan, at_once: int, stop_early: bool
) -> None:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    training = shared.request.settings.training
    # The seed changes on resuming, so that the earlier trials are not drawn again.
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, seed=training.seed + len(plan.first), constant_liar=True
    )
    worker = {"cpu": shared.placement.cpus, "gpu": int(shared.placement.gpu)}
    resources = worker if shared.in_process else driver_resources()
    with tempfile.TemporaryDirectory() as scratch:  # the runs' folders are the lasting record
        tune.Tuner(
            tune.with_resources(lambda values: run_trial(values, shared), resources),
            param_space={key: _domain(axis) for key, axis in space.items()},
            tune_config=tune.TuneConfig(
                metric=SCORE,
                mode="max",
                search_alg=OptunaSearch(points_to_evaluate=plan.first, sampler=sampler),
                scheduler=ASHAScheduler(
                    time_attr="epoch",
                    max_t=2**16,  # a run ends by itself, once it has saved its model
                    grace_period=max(1, training.epochs // 4) if stop_early else 2**16,
                    reduction_factor=2,
                ),
                num_samples=plan.total,
                max_concurrent_trials=at_once,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_recorder(shared.folder)],
                failure_config=tune.FailureConfig(max_failures=2),
            ),
        ).fit()


def driver_resources() -> Any:
    """A trial's own process only waits for its workers, so it holds no CPU that they need."""
    from ray import tune

    # A driver that fitted no node would wait for ever.
    largest = max((node.memory for node in planned_nodes() if node.cpus), default=_DRIVER_BYTES)
    bundle = {"memory": int(min(_DRIVER_BYTES, largest))}
    return tune.PlacementGroupFactory([bundle], bundle_label_selector=[off_the_head()])


def _domain(axis: Axis) -> Any:
    from ray import tune

    if axis.kind == "choice":
        return tune.choice(axis.values)
    low, high = axis.values
    if isinstance(low, int):
        return (tune.lograndint if axis.kind == "log" else tune.randint)(low, high + 1)
    return (tune.loguniform if axis.kind == "log" else tune.uniform)(low, high)


def _recorder(folder: RunFolder) -> Any:
    from ray import tune

    held: list[dict[str, str]] = []  # reservations of ended trials that are not yet freed

    class Recorder(tune.Callback):
        def on_step_end(self, iteration: int, trials: list, **_: Any) -> None:
            held[:] = [reservation for reservation in held if not release(reservation)]

        def on_trial_error(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
            if reservation := trial_run(folder, trial.config).read("reservation"):
                held.append(reservation)

        on_trial_recover = on_trial_error

        def on_trial_start(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
            if trial.config not in (known := folder.read("trials") or []):
                folder.write("trials", [*known, trial.config])

        def on_trial_complete(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
            self.on_trial_error(iteration, trials, trial)
            values = ", ".join(f"{key}={short(value)}" for key, value in trial.config.items())
            last = trial.last_result
            log.info("%s: score %.1f after %d epoch(s).", values, last[SCORE], last["epoch"])

    return Recorder()


def _summarise_trial(
    folder: RunFolder, values: dict[str, Any], registry: Registry
) -> dict[str, Any]:
    """A trial's row of the report. Also finishes its MLflow run, which a stopped trial cannot."""
    run = trial_run(folder, values)
    history, failure = run.read("history") or [], None if run.finished else run.read("failure")
    status = "finished" if run.finished else "failed" if failure or not history else "stopped early"
    if run_id := run.read("mlflow"):
        send_curves(history, registry, run_id, registry.logged_steps(run_id, "loss"))
        ending = {"finished": "FINISHED", "failed": "FAILED", "stopped early": "KILLED"}
        registry.set_status(run_id, ending[status])
    about = {"run": run.root.name, "status": status, "failure": failure, "settings": values}
    best = best_epoch(history) if history else {}
    return about | {task: best.get(task) for task in TASKS} | best_so_far(history)
