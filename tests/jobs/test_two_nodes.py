"""Two Ray nodes, each with its own network and disk, that share only S3 and an MLflow server."""

import json
import os
import shlex
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import boto3
import psutil
import pytest

from tests.servers import (
    BIN,
    BUCKET,
    answers,
    free_ports,
    need,
    ray_environment,
    running,
    seaweed,
    wait_for,
)
from tests.small import ROOT, jegal, tiny_options

pytestmark = [pytest.mark.slow, pytest.mark.nodes, pytest.mark.timeout(1200)]

NAME = f"jg{os.getpid()}"
HUB, HEAD, OTHER = (f"10.213.{os.getpid() % 250}.{host}" for host in (1, 2, 3))
EPOCHS = 24


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


@pytest.fixture
def network():
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for network namespaces")
    with ExitStack() as stack:
        ip(f"link add {NAME} type bridge")
        stack.callback(ip, f"link delete {NAME}")
        ip(f"address add {HUB}/24 dev {NAME}")
        ip(f"link set {NAME} up")
        for address in (HEAD, OTHER):
            node = NAME + address[-2:]
            ip(f"netns add {node}")
            stack.callback(ip, f"netns delete {node}")
            ip(f"link add {node} type veth peer name eth0 netns {node}")
            ip(f"link set {node} master {NAME} up")
            for step in (
                f"address add {address}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                ip(f"-n {node} {step}")
        yield


@contextmanager
def cluster(environment, logs):
    """Yields the second node's process."""

    def node(address, *role):
        ray = [
            BIN / "ray",
            "start",
            "--block",
            "--num-cpus=1",
            f"--node-ip-address={address}",
            *role,
        ]
        own_disk = f"mount -t tmpfs none /mnt && TMPDIR=/mnt exec {shlex.join(map(str, ray))}"
        command = ["ip", "netns", "exec", NAME + address[-2:], "sh", "-c", own_disk]
        return running(command, logs / f"{address}.log", env=environment)

    with node(HEAD, "--head", f"--dashboard-host={HEAD}"):
        wait_for(lambda: answers(HEAD, 8265), "the head")
        with node(OTHER, f"--address={HEAD}:6379") as other:
            wait_for(lambda: answers(OTHER, 52365) and answers(HEAD, 52365), "both nodes")
            yield other


def training_worker(node):
    for process in psutil.Process(node.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "RayTrainWorker" in " ".join(process.cmdline()):
                return process
    return None


def test_a_killed_worker_an_outage_and_a_killed_head_change_nothing(
    network, corpus, text_encoder, tmp_path
):
    (tmp_path / "s3").mkdir()
    with ExitStack() as stack:
        endpoint = stack.enter_context(seaweed(tmp_path / "s3", HUB))
        bucket = boto3.resource("s3", endpoint_url=endpoint).Bucket(BUCKET)
        for file in corpus.root.files():
            bucket.upload_file(file.path, "corpus" + file.path.removeprefix(corpus.root.path))
        (port,) = free_ports(1)
        environment = ray_environment(tmp_path / "home") | {
            "AWS_ENDPOINT_URL": endpoint,
            "GLOO_SOCKET_IFNAME": "eth0",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_TRACKING_URI": f"http://{HUB}:{port}",
        }
        server = [
            *(BIN / "mlflow", "server", f"--host={HUB}", f"--port={port}", "--workers=1"),
            f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db",
            f"--artifacts-destination=s3://{BUCKET}/artifacts",
        ]
        stack.enter_context(running(server, tmp_path / "mlflow.log", env=environment, cwd=tmp_path))
        options = tiny_options(
            text_encoder, f"training.epochs={EPOCHS}", "training.plateaus=99", "training.workers=2"
        )

        def job(name, workspace=f"s3://{BUCKET}/workspace"):
            submit = [
                BIN / "ray",
                "job",
                "submit",
                f"--address=http://{HEAD}:8265",
                "--working-dir=.",
            ]
            train = [
                "workflows/train.py",
                f"s3://{BUCKET}/corpus",
                "--workspace",
                workspace,
                "--name",
                name,
            ]
            command = [*submit, "--", "python", *train, *options]
            return running(command, tmp_path / f"{name}.log", env=environment, cwd=ROOT)

        def stored(name, file):
            found = list(bucket.objects.filter(Prefix=f"workspace/runs/{name}/{file}"))
            return found[0].get()["Body"].read() if found else b"[]"

        def epochs_done():
            return len(json.loads(stored("broken", "history.json")))

        with cluster(environment, tmp_path) as other:
            wait_for(lambda: answers(HUB, port), "MLflow")
            with job("unbroken") as process:
                assert process.wait() == 0, (tmp_path / "unbroken.log").read_text()
            with job("broken"):
                wait_for(lambda: epochs_done() >= 3, "three epochs")
                training_worker(other).kill()
                reached = epochs_done()
                wait_for(lambda: epochs_done() >= reached + 3, "the run to resume")
                ip(f"address delete {HUB}/24 dev {NAME}")  # S3 and MLflow are away for a minute
                time.sleep(60)
                ip(f"address add {HUB}/24 dev {NAME}")
                reached = epochs_done()
                wait_for(lambda: epochs_done() >= reached + 3, "the run to go on")
        assert epochs_done() < EPOCHS
        with cluster(environment, tmp_path), job("broken") as process:
            assert process.wait() == 0, (tmp_path / "broken.log").read_text()

        assert stored("broken", "model/weights") == stored("unbroken", "model/weights") != b"[]"
        histories = [json.loads(stored(name, "history.json")) for name in ("broken", "unbroken")]
        assert [row["loss"] for row in histories[0]] == [row["loss"] for row in histories[1]]

        import mlflow

        client = mlflow.MlflowClient(*[environment["MLFLOW_TRACKING_URI"]] * 2)
        runs = client.search_runs([client.get_experiment_by_name("jegal").experiment_id])
        assert [(run.info.run_name, run.info.status) for run in runs] == [
            ("broken", "FINISHED"),
            ("unbroken", "FINISHED"),
        ]
        assert {
            point.step for point in client.get_metric_history(runs[0].info.run_id, "loss")
        } == set(range(1, EPOCHS + 1))
        # An equal score does not move the alias.
        assert int(client.get_registered_model("jegal").aliases["champion"]) == 1
        jegal(
            "embed",
            "models:/jegal@champion",
            "--text",
            "big",
            "--out",
            tmp_path / "big.npz",
            env=environment,
        )
