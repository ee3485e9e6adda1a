import csv
import json
import os
import signal

import pytest

from jegal.cli.options import show
from jegal.errors import JegalError
from jegal.jobs.sweep_report import TASKS, trial_table
from jegal.settings import Settings
from jegal.settings.space import ABLATIONS, Axis, grid_points, plan_trials, search_space
from tests.servers import running, wait_for
from tests.small import JEGAL, jegal, tiny_options


def test_the_search_space():
    assert list(search_space([], Settings())) == [
        "loss.beta",
        "loss.padding_frames",
        "loss.temperature",
    ]
    given = [
        "training.learning_rate=log:1e-5:1e-3",
        "loss.pooling=literal, candidate",
        "model.gesture_layers=1:4",
    ]
    assert list(search_space(given, Settings()).values()) == [
        Axis("log", [1e-5, 1e-3]),
        Axis("choice", ["literal", "candidate"]),
        Axis("linear", [1, 4]),
    ]


def test_the_ablations_are_whole_grids():
    sizes = {
        name: plan_trials(search_space([over], Settings()), 16, [], 0).total
        for name, over in ABLATIONS.items()
    }
    assert sizes == {"losses": 3, "fusion": 4, "modality-drop": 4}


@pytest.mark.parametrize(
    "given",
    [
        "loss.bta=0:1",
        "loss.beta=0:2",
        "loss.beta=1:0",
        "loss.beta=log:0:1",
        "loss.beta",
        "preprocess.hands=0,1",
    ],
)
def test_a_bad_space_is_refused(given):
    with pytest.raises(JegalError):
        search_space([given], Settings())


@pytest.mark.slow
@pytest.mark.timeout(480)
@pytest.mark.long
def test_a_killed_sweep_resumes_and_registers_its_best_trial_once(corpus, text_encoder, tmp_path):
    import mlflow

    options = tiny_options(text_encoder, "training.epochs=4", "training.workers=2")  # on Ray Train
    arguments = ["sweep", corpus.root, *options, "--trials=2", "--name=s", "--workspace", tmp_path]
    # With one CPU, the second trial has not begun when the first is killed.
    one_cpu = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "GPU": 0}'}
    with running([JEGAL, *arguments], tmp_path / "log", env=one_cpu):
        wait_for(lambda: list(tmp_path.glob("runs/s-*/history.json")), "a first epoch")
    begun = json.loads((tmp_path / "runs/s/trials.json").read_text())
    result = json.loads(jegal(*arguments, "--json").stdout)

    best, *others = trials = result["trials"]
    assert len(trials) == 2
    assert all(values in [trial["settings"] for trial in trials] for values in begun)
    assert {trial["status"] for trial in trials} <= {"finished", "stopped early"}
    assert all(
        best["validation_score"] >= t["validation_score"]
        for t in others
        if t["status"] == "finished"
    )
    with (tmp_path / "runs/s/trials.csv").open() as file:
        assert [row["run"] for row in csv.DictReader(file)] == [trial["run"] for trial in trials]

    client = mlflow.MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("jegal").experiment_id])
    }
    parent = runs.pop("s").info.run_id
    assert [run.data.tags["mlflow.parentRunId"] for run in runs.values()] == [parent] * 2
    assert {run.info.status for run in runs.values()} <= {"FINISHED", "KILLED"}
    assert {file.path for file in client.list_artifacts(parent)} == {"trials.csv", "effects.png"}
    (version,) = client.search_model_versions()
    assert version.run_id == runs[best["run"]].info.run_id


def test_a_finite_space_gives_each_point_once():
    space = search_space(["loss.pooling=literal,candidate", "loss.padding_frames=1:3"], Settings())
    every = grid_points(space, 16, seed=0)
    assert len({tuple(point.values()) for point in every}) == len(every) == 6
    assert grid_points(space, 4, seed=0) == every[:4]
    assert grid_points(search_space([], Settings()), 16, seed=0) == []


def test_a_resumed_sweep_keeps_its_trials_whatever_number_is_asked():
    earlier, space = (
        [{"loss.beta": 0.2}, {"loss.beta": 0.7}],
        {"loss.beta": Axis("linear", [0.0, 1.0])},
    )
    assert [plan_trials(space, n, earlier, 0) for n in (1, 5)] == [(earlier, 2), (earlier, 5)]


def test_the_table_of_trials_cuts_nothing_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    values = dict(zip(search_space([], Settings()), (0.442, 11, 0.0886), strict=True))
    row = {"settings": values, "status": "stopped early", "failure": None, "epoch": 1}
    show(trial_table([row | dict.fromkeys([*TASKS, "validation_score"], 31.2)]))
    assert {"Spotting", "temperature", "0.0886", "stopped"} <= set(capsys.readouterr().out.split())


@pytest.mark.slow
@pytest.mark.timeout(480)
def test_ctrl_c_closes_the_runs_of_a_grid_and_the_same_command_finishes_it(
    corpus, text_encoder, tmp_path
):
    import mlflow

    options = [*tiny_options(text_encoder), "--over=loss.beta=0.2,0.8", "--name=s"]
    arguments, log = ["sweep", corpus.root, *options, "--workspace", tmp_path], tmp_path / "log"
    with running([JEGAL, *arguments], log, start_new_session=True) as process:
        wait_for(lambda: list(tmp_path.glob("runs/s-*/started.json")), "a trial", pause=0.02)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.wait() == 130
    first, last = log.read_text().splitlines()
    assert first.startswith("Sweeping s: 2 trials")
    assert last == "jegal: interrupted; the same command carries on from here"
    client = mlflow.MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    experiments = [client.get_experiment_by_name("jegal").experiment_id]
    assert {run.info.status for run in client.search_runs(experiments)} == {"KILLED"}

    result = json.loads(jegal(*arguments, "--json").stdout)
    assert (result["model"], len(result["trials"])) == ("models:/jegal/1", 2)
    statuses = {run.info.run_name: run.info.status for run in client.search_runs(experiments)}
    assert (len(statuses), statuses["s"]) == (3, "FINISHED")
