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
import torch
import torch.distributed as dist
from safetensors.torch import load

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.reading import Corpus
from jegal.evaluation.validation import validating_trainer
from jegal.models.folder import DESCRIPTION, WEIGHTS, load_trainable, read_description
from tests.jobs.gated_training import register_gate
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
from tests.small import ROOT, jegal, tiny_options, tiny_settings

pytestmark = [pytest.mark.slow, pytest.mark.nodes, pytest.mark.timeout(1200)]

NAME = f"jg{os.getpid()}"
HUB, HEAD, OTHER = (f"10.213.{os.getpid() % 250}.{host}" for host in (1, 2, 3))
EPOCHS = 6
OUTAGE_SECONDS = 10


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


def unbroken(rank, root, folder):
    """The same run under plain torch.distributed, from the first weights in `folder`."""
    torch.set_num_threads(1)
    register_gate(folder)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    description = read_description(folder)
    network, settings = load_trainable(folder, description), description.settings
    trainer = validating_trainer(network, Corpus(root), None, settings, torch.device("cpu"))
    *_, progress = trainer.run(workers=2)
    torch.save((progress.best_weights, progress.history), folder / f"unbroken-{rank}.pt")
    dist.destroy_process_group()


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
        changes = f"training.epochs={EPOCHS}", "training.plateaus=99", "training.workers=2"
        options = tiny_options(text_encoder, *changes, "loss.extra.gate=1")

        def job():
            submit = ["job", "submit", f"--address=http://{HEAD}:8265", "--working-dir=tests/jobs"]
            train = ["gated_training.py", tmp_path, f"s3://{BUCKET}/corpus", "--name=broken"]
            workspace = f"--workspace=s3://{BUCKET}/workspace"
            command = [BIN / "ray", *submit, "--", "python", *train, workspace, *options]
            return running(command, tmp_path / "job.log", env=environment, cwd=ROOT)

        def stored(file):
            found = list(bucket.objects.filter(Prefix=f"workspace/runs/broken/{file}"))
            return found[0].get()["Body"].read() if found else b"[]"

        training = tiny_settings(text_encoder).training
        steps_in_epoch = len(ClipDataset(corpus.tracks("train"), None, training).batches)
        steps, limit = tmp_path / "steps", tmp_path / "limit"
        steps.touch()
        limit.touch()

        def allow(epochs):
            os.truncate(limit, epochs * steps_in_epoch)

        def wait_until_held(process):
            def held():
                assert process.poll() is None, (tmp_path / "job.log").read_text()
                return steps.stat().st_size > limit.stat().st_size

            wait_for(held, "the run to reach its limit", seconds=600)

        with cluster(environment, tmp_path) as other:
            wait_for(lambda: answers(HUB, port), "MLflow")
            allow(2)
            with job() as process:
                wait_until_held(process)
                known_to_ray = "checkpoints/checkpoint_manager_snapshot.json"
                wait_for(lambda: b"checkpoint_2" in stored(known_to_ray), "a checkpoint")
                first_epoch = json.loads(stored("history.json"))[0]
                training_worker(other).kill()
                allow(3)  # which needs a new worker
                wait_until_held(process)
                ip(f"address delete {HUB}/24 dev {NAME}")  # S3 and MLflow are away
                allow(4)
                time.sleep(OUTAGE_SECONDS)
                ip(f"address add {HUB}/24 dev {NAME}")
                wait_until_held(process)
        allow(100)
        with cluster(environment, tmp_path), job() as process:
            assert process.wait() == 0, (tmp_path / "job.log").read_text()
        assert json.loads(stored("history.json"))[0] == first_epoch  # with the time that it took

        for name in (DESCRIPTION, WEIGHTS):
            (tmp_path / name).write_bytes(stored(f"start/{name}"))
        torch.multiprocessing.spawn(unbroken, (corpus.root, tmp_path), 2, daemon=True)
        weights, history = torch.load(tmp_path / "unbroken-0.pt")
        torch.testing.assert_close(load(stored(f"model/{WEIGHTS}")), weights, rtol=0, atol=0)
        losses = [row["loss"] for row in json.loads(stored("history.json"))]
        assert losses == [row["loss"] for row in history]

        import mlflow

        client = mlflow.MlflowClient(*[environment["MLFLOW_TRACKING_URI"]] * 2)
        runs = client.search_runs([client.get_experiment_by_name("jegal").experiment_id])
        assert [(run.info.run_name, run.info.status) for run in runs] == [("broken", "FINISHED")]
        for curve in ("loss", "clips_per_second", "data_wait_share", "peak_memory_mib"):
            points = client.get_metric_history(runs[0].info.run_id, curve)
            assert {point.step for point in points} == set(range(1, EPOCHS + 1))
        jegal(
            "embed",
            "models:/jegal@champion",
            "--text",
            "big",
            "--out",
            tmp_path / "big.npz",
            env=environment,
        )
