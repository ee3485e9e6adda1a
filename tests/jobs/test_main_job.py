"""End to end, through the real command."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from jegal import load
from tests.servers import need
from tests.small import jegal, read_manifest, write_manifest

pytestmark = pytest.mark.slow


def test_the_demo_learns_the_gestures_of_unseen_speakers(demo):
    workspace, result, log = demo
    metrics = result["metrics"]
    assert result["synthetic"]
    assert min(result["clips"].values()) >= 200
    assert metrics["retrieval_r10_matched"] >= 5 * metrics["retrieval_r10_matched_chance"]
    assert metrics["spotting"] >= metrics["spotting_swapped"] + 25
    assert (workspace / "heatmap.png").stat().st_size > 10_000
    assert [path.name for path in workspace.parent.iterdir()] == ["jegal-workspace"]
    assert not re.search(r"INFO|WARNING|\.cc:|Traceback", log)


def test_mlflow_has_the_run_and_both_loaders_open_its_model(demo):
    import mlflow

    workspace, result, _ = demo
    mlflow.set_tracking_uri(f"sqlite:///{workspace}/mlflow.db")
    try:
        client = mlflow.MlflowClient()
        version = client.get_model_version_by_alias("jegal-demo", "champion")
        run = client.get_run(version.run_id)
        curve = client.get_metric_history(version.run_id, "loss")
        files = {file.path for file in client.list_artifacts(version.run_id)}
        pyfunc = mlflow.pyfunc.load_model(result["model"])
    finally:
        mlflow.set_tracking_uri(None)
    assert result["model"] == f"models:/jegal-demo/{version.version}"
    assert "synthetic" in version.description
    assert run.info.status == "FINISHED"
    assert run.data.params["loss.beta"] == "0.5"
    assert run.data.params["corpus.identity"] == version.tags["corpus"]
    assert run.data.metrics["test_spotting"] == result["metrics"]["spotting"]
    assert [point.step for point in curve] == list(
        range(1, int(run.data.params["training.epochs"]) + 1)
    )
    assert {"heatmap.png", "model.json"} <= files

    keypoints = str(workspace / "demo/synthetic/synthetic-00-0.npy")
    ours = load("models:/jegal-demo@champion", workspace=workspace).embed(keypoints, text="so big")
    theirs = pyfunc.predict([{"video": keypoints}, {"text": "so big"}])
    np.testing.assert_array_equal(theirs.gesture[0], ours.gesture)
    np.testing.assert_array_equal(theirs.content[1], ours.content)


def test_a_run_name_is_not_reused_with_other_settings(demo, cli):
    workspace, result, _ = demo
    (run,) = (workspace / "runs").iterdir()
    options = ["--preset", "small", "--workspace", workspace, "--name", run.name]
    (line,) = cli(
        "train", result["corpus"], *options, "--set", "loss.beta=0.1", status=2
    ).err.splitlines()
    assert "loss.beta was 0.5 and is now 0.1" in line


def test_real_talks_give_a_scored_model_with_no_connection_beyond_loopback(shared, tmp_path, cli):
    tools = all(shutil.which(tool) for tool in ("strace", "unshare", "ip"))
    need(
        tools and not subprocess.run(["unshare", "-n", "true"]).returncode, "strace, and namespaces"
    )
    options = ["--preset", "small", "--asr", "openai/whisper-tiny"]
    cli("fetch-models", *options)
    talks = read_manifest(shared / "data/talks/manifest.csv")
    rows = [
        next(r for r in talks if r["speaker"] == host)
        for host in ("corden", "ellen", "oliver", "seth")
    ]
    rows[0] |= {"text": "", "language": ""}  # to be transcribed
    (tmp_path / "broken.mp4").write_bytes(b"\0" * 999)
    listing = write_manifest(tmp_path / "talks.csv", [*rows, {"video": "broken.mp4"}])

    trace = tmp_path / "trace"
    offline = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect", "-o", trace]
    options += ["--set=training.epochs=2", "--set=training.workers=2"]  # so that Ray is traced too
    done = jegal("run", listing, *options, "--json", prefix=offline + traced)
    result = json.loads(done.stdout)
    assert result["model"] == "models:/jegal/1"
    assert result["coverage"] == {"found": 4, "listed": 5}
    assert {"retrieval_r10", "spotting_swapped", "speaker_2"} <= result["metrics"].keys()
    assert "Rejected broken.mp4: not a video" in done.stderr
    calls = re.findall(r'htons\((\d+)\).*?"([^"]+)"', trace.read_text())
    assert len(calls) > 10
    assert {host for port, host in calls if port != "53"} <= {
        "127.0.0.1",
        "::1",
        "::ffff:127.0.0.1",
    }

    inspected = json.loads(cli("inspect", result["corpus"], "--json").out)
    assert inspected["split_by"] == "recording"
    assert all(len(track["words"]) > 5 for track in inspected["tracks"])
