"""Where a run's workers run, and that it resumes and fails alike in this process and on Ray."""

import json
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from jegal.cluster.nodes import Placement
from jegal.errors import JegalError, StorageError, TransientError
from jegal.jobs import train_in_process as here
from jegal.jobs.runs import Request, RunFolder
from jegal.jobs.train_cluster import _cause, train_on_ray
from jegal.jobs.train_worker import TrainingJob, final_error
from jegal.models.folder import WEIGHTS
from jegal.plugins import LOSSES, register_loss
from jegal.settings import with_values
from jegal.storage import Location
from jegal.workspace import copy_folder
from tests.small import tiny_options, tiny_settings

ONE_CPU = Placement(workers=1, cpus=1, gpu=False)


@pytest.fixture
def place(corpus, text_encoder, tmp_path, monkeypatch):
    def place(*assignments, cores=16, gpus=0, workspace=tmp_path):
        monkeypatch.setattr(here, "usable_cores", lambda: cores)
        monkeypatch.setattr(torch, "get_num_threads", lambda: max(1, cores // 4))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        settings = tiny_settings(text_encoder, *assignments)
        request = Request(settings=settings, workspace=Location.of(workspace))
        return here.place_in_process(corpus, request)

    return place


def test_one_worker_on_this_machine_needs_no_ray(place):
    long = "training.epochs=10000"
    assert place() == place(long, "training.workers=1") == Placement(1, 4, False)
    assert place(long, cores=3) == ONE_CPU
    assert place(long, gpus=1) == Placement(1, 8, True)
    assert place(long) is place("training.workers=2") is place(gpus=2) is None
    assert place(workspace="s3://bucket/workspace") is None


@pytest.mark.parametrize("variable", ["RAY_ADDRESS=head:6379", "JEGAL_JOB=a", "JEGAL_EXECUTOR=ray"])
def test_a_cluster_always_uses_ray_train(place, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    assert place("training.workers=1") is None


@pytest.fixture
def new_job(corpus, model_folder, text_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(LOSSES, "_classes", {})

    def new_job(name, *assignments):
        run = RunFolder(Location.of(tmp_path / name))
        copy_folder(Location.of(model_folder), run.start)
        return TrainingJob(
            run=run,
            corpus=corpus.root,
            corpus_identity=corpus.identity(),
            features=None,
            seen=[],
            settings=tiny_settings(text_encoder, *assignments),
        )

    return new_job


def raising(error):
    """The setting that adds a loss which raises `error`."""

    @register_loss("raising")
    class Raising:
        def __call__(self, batch, settings):
            raise error

    return "loss.extra.raising=1"


def interrupt(_scores):
    raise KeyboardInterrupt


def result(job):
    losses = [row["loss"] for row in job.run.read("history")]
    return losses, (job.run.best / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("error", "told", "message"),
    [
        (JegalError("a.parquet is damaged"), JegalError, "^a.parquet is damaged$"),
        (OSError("No space left on device"), StorageError, "disk is full; the same command"),
        (KeyError("a bug"), TransientError, r"\(KeyError: 'a bug'\); the logs are in .*traceback"),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_process_as_it_was(new_job, error, told, message):
    job = new_job("run", raising(error))
    threads, random = torch.get_num_threads(), torch.get_rng_state()
    with pytest.raises(told, match=message) as raised:
        here.train_in_process(job, ONE_CPU._replace(cpus=threads + 1))
    assert raised.type is told
    assert b"raise error" in (job.run.root / "traceback.txt").read_bytes()
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random)


@pytest.mark.slow
def test_of_several_workers_failures_the_first_cause_is_told():
    from ray.train import WorkerGroupError

    def told(*failures):
        error = WorkerGroupError(str(failures[-1]), dict(enumerate(failures)))
        return repr(final_error(_cause(error), "logs"))

    lost = RuntimeError("Connection closed by peer")
    assert told(lost, JegalError("damaged"), lost) == "JegalError('damaged')"
    assert told(lost, StorageError("S3 is away")).startswith("StorageError('S3 is away; the same")
    assert told(lost).startswith("TransientError('training failed for good (Connection closed by")


@pytest.mark.slow
def test_a_run_moves_between_this_process_and_ray_train_and_ends_the_same(new_job, monkeypatch):
    unbroken, moved = (new_job(name, "training.epochs=3") for name in ("unbroken", "moved"))
    with torch.no_grad():
        here.train_in_process(unbroken, ONE_CPU)
    with pytest.raises(KeyboardInterrupt):
        here.train_in_process(moved, ONE_CPU, interrupt)
    (first,) = moved.run.read("history")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1, "GPU": 0}')
    train_on_ray(moved)
    assert result(moved) == result(unbroken)
    on_ray = moved.run.read("history")
    assert on_ray[0] == first  # with the time that it took

    longer = with_values(moved.settings, {"training.epochs": 4})
    here.train_in_process(replace(moved, settings=longer), ONE_CPU)
    assert moved.run.read("history")[:-1] == on_ray
    assert not moved.run.checkpoints.exists()


@pytest.mark.slow
def test_ctrl_c_closes_the_mlflow_run_and_the_same_command_finishes_it(
    corpus, text_encoder, cli, tmp_path, monkeypatch
):
    import mlflow

    monkeypatch.setattr(LOSSES, "_classes", {})
    history, pressed = tmp_path / "jegal-workspace/runs/one/history.json", []

    @register_loss("pressing")
    class Pressing:
        def __call__(self, batch, settings):
            if history.exists() and not pressed:
                pressed.append(json.loads(history.read_text()))
                signal.raise_signal(signal.SIGINT)
            return batch.words.new_zeros(())

    options = tiny_options(text_encoder, "loss.extra.pressing=1")
    command = "train", corpus.root, "--name=one", *options, "--json"
    first, *_, last = cli(*command, status=130).err.splitlines()
    assert first.startswith("Training one in this process")
    assert last == "jegal: interrupted; the same command carries on from here"
    client = mlflow.MlflowClient(f"sqlite:///{Path('jegal-workspace/mlflow.db').absolute()}")
    (run,) = client.search_runs([client.get_experiment_by_name("jegal").experiment_id])
    assert run.info.status == "KILLED"

    assert json.loads(cli(*command).out)["model"] == "models:/jegal/1"
    assert [json.loads(history.read_text())[:1]] == pressed
    assert client.get_run(run.info.run_id).info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(run.info.run_id, "loss")] == [1, 2]
