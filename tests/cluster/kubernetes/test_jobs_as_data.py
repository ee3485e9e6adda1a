"""What needs no server: the command that a job is given, and how its ending is read."""

import os
import shlex
import subprocess

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from infra.stack import PATH
from jegal.cluster import entrypoint
from jegal.cluster.job_status import job_status
from jegal.cluster.manifests import Size, job_manifest, template
from tests.cluster.kubernetes.api import as_the_kubelet_expands, find

CLUSTER = template("ray-cluster")
POD = {"RAY_AUTH_TOKEN": "a-secret"}
PIECES = [*"$()'\"\\`;*#!& \né{}-", "$(RAY_AUTH_TOKEN)", "$RAY_AUTH_TOKEN", "$$", "a"]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=4))
@example(["s3://b/it's $(RAY_AUTH_TOKEN) `true`; true\n", ""])
def test_arguments_reach_the_command_as_they_were_typed(arguments):
    arguments = ["embed", *arguments]

    def words(shell, line):
        printed = subprocess.check_output([shell, "-c", f"printf '%s\\0' {line} ;"], env=POD)
        return printed.decode().split("\0")[:-1]

    # The submitter's kubelet and bash read it; then `ray job submit` quotes it for the head's sh.
    line = job_manifest(arguments, "RayJob", CLUSTER, Size())["spec"]["entrypoint"]
    submitted = words("/bin/bash", as_the_kubelet_expands(line, POD))
    assert words("/bin/sh", shlex.join(submitted))[3:] == ["jegal", *arguments]

    (written,) = find(job_manifest(arguments, "Job", CLUSTER, Size()), "args")
    assert [as_the_kubelet_expands(argument, POD) for argument in written] == arguments


@pytest.mark.parametrize(
    ("deployment", "job", "message", "expected"),
    [
        ("Running", "SUCCEEDED", "", None),
        ("Retrying", "FAILED", "failed with exit code 2", None),
        ("Complete", "SUCCEEDED", "", 0),
        ("Complete", "STOPPED", "", 2),
        ("Complete", "FAILED", "failed with exit code 3. No logs available.", 3),
        ("Failed", "FAILED", "failed with exit code -9, last available logs", 137),
        ("Failed", "RUNNING", "The RayJob has passed the activeDeadlineSeconds.", 1),
        ("ValidationFailed", "", "The RayJob spec is invalid", 1),
    ],
)
def test_a_ray_jobs_exit_status(deployment, job, message, expected):
    status = {"jobDeploymentStatus": deployment, "jobStatus": job, "message": message}
    assert job_status({"kind": "RayJob", "status": status}, []).exit_status == expected


@pytest.mark.parametrize(("gpus", "stated"), [(None, "1x28x4"), (6, "2x28x4"), (0, "0x28x4")])
def test_each_gpu_of_a_larger_pod_keeps_its_cpus_and_memory(gpus, stated):
    job = job_manifest(["train"], "RayJob", CLUSTER, Size(gpus=gpus, gpus_per_pod=4))
    group = job["spec"]["rayClusterSpec"]["workerGroupSpecs"][1]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"cpu": "28", "memory": "96Gi", "nvidia.com/gpu": "4"}
    assert (list(find(job, "value"))[-1], group["maxReplicas"]) == (stated, int(stated[0]))


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_only_a_mistake_stops_a_ray_job(script, status):
    assert entrypoint.main(["sh", "-c", script]) == status


def test_a_plain_job_keeps_its_log_and_is_not_retried_for_a_mistake(tmp_path):
    spec = template("evaluate")["spec"]
    (main,) = spec["template"]["spec"]["containers"]
    command = [part.replace("/tmp/ray", str(tmp_path)) for part in main["command"]]
    done = subprocess.run(
        [*command, "no such"], env=os.environ | {"PATH": PATH}, capture_output=True
    )
    assert (tmp_path / "job.log").read_bytes() == done.stdout
    assert b"no such" in done.stdout
    ending = {"containerName": main["name"], "operator": "In", "values": [done.returncode]}
    assert {"action": "FailJob", "onExitCodes": ending} in spec["podFailurePolicy"]["rules"]


def test_the_submitter_fails_long_before_kuberay_gives_up_on_a_lost_head():
    spec = template("ray-job")["spec"]
    (probe,) = find(spec, "livenessProbe")
    (grace,) = find(spec, "terminationGracePeriodSeconds")
    each = max(probe["periodSeconds"], probe["timeoutSeconds"])
    tries = spec["submitterConfig"]["backoffLimit"] + 1
    assert tries * ((probe["failureThreshold"] + 1) * each + grace) < 300 / 2


@pytest.fixture
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


def test_a_dry_run_needs_no_cluster_and_passes_on_options_that_it_does_not_know(cli, no_cluster):
    command = ["embed", "m", "--text=--cpus", "--out", "s3://b/o.npz", "--json"]
    job = yaml.safe_load(cli("submit", "--cpus", "3", *command, "--dry-run").out)
    (main,) = job["spec"]["template"]["spec"]["containers"]
    assert (job["kind"], main["args"], *find(main, "cpu")) == ("Job", command, "3")
    assert "kind: RayJob" in cli("submit", *command, "--dry-run", "--kind", "rayjob").out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "give one of"),
        (["train", "c", "--list"], "give one of"),
        (["--cancel", "train-1", "--dry-run"], "--dry-run goes with a command"),
        (["trian", "c"], "trian"),
        (["train", "c", "--sett", "a=1"], "--sett"),
        (["train", "c", "--set", "loss.bta=1"], "loss.beta"),
        (["preprocess", "v", "--out", "s3://b/c", "--preset", "smal"], "smal"),
        (["train", "c", "--cpus", "0"], "--cpus"),
        (["--gpu", "1", "train", "c"], "--gpu"),
    ],
)
def test_a_mistake_is_refused_before_the_cluster_is_asked(cli, no_cluster, arguments, named):
    (line,) = cli("submit", *arguments, status=2).err.splitlines()
    assert named in line


@pytest.mark.parametrize(
    "options", [["--config=/cache/a.yaml"], ["--init=m", "--set=model.heads=7"]]
)
def test_settings_that_only_the_cluster_can_read_are_left_to_it(cli, no_cluster, options):
    assert "kind: RayJob" in cli("submit", "train", "c", *options, "--dry-run").out


@pytest.mark.parametrize("content", [b"a-secret", b"- a-secret", "a-secret".encode("utf-16")])
def test_a_file_that_is_no_kubeconfig_is_one_line(cli, monkeypatch, tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    (line,) = cli("submit", "--list", status=2).err.splitlines()
    assert ("KUBECONFIG" in line, "a-secret" in line) == (True, False)
