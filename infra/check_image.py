"""`make image-check`: builds the Dockerfile without Docker, and runs the jobs in the result.

Each container is a bubblewrap sandbox with a read-only root, the image's user, and the command and
environment that the `cpu` overlay gives it. The pods have disks of their own, and no way out of
their network. Needs root, debootstrap, bubblewrap, iproute2, micromamba, `make tools` and 12 GB.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
import psutil

from infra.image_root import ROOT, Image
from infra.stack import HOST, Service, Stack
from jegal.recordings.synthetic import write_demo_sources
from tests.cluster.kubernetes.api import find, only, rendered
from tests.small import tiny_options, write_text_encoder

Manifest = dict[str, Any]
_ADDRESSES = {"head": "10.0.0.1", "worker": "10.0.0.2"}
_CLUSTER = "check"
_IMPORT_EVERYTHING = """
import importlib, pkgutil, jegal, ctranslate2, whisperx.asr, whisperx.alignment, yt_dlp
for module in pkgutil.walk_packages(jegal.__path__, "jegal."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


class Pods:
    def __init__(self, image: Image, folder: Path) -> None:
        self.image, self.folder, self.stack = image, folder, Stack(folder / "stack")
        self.objects = rendered("cpu") + rendered("cpu-jobs")
        self.started: list[psutil.Popen] = []
        ports, known = self.stack.ports, self.stack.environment
        self.environment = only(self.objects, "ConfigMap")["data"] | self.stack.secrets
        self.environment |= {k: known[k] for k in ("AWS_ENDPOINT_URL", "MLFLOW_TRACKING_URI")}
        self.environment |= {"RAY_AUTH_MODE": "token", "JEGAL_CPU_NODES": "1x2"}
        self.environment |= {"RAY_DASHBOARD_ADDRESS": f"{HOST}:{ports['dashboard']}"}
        self.environment |= {"JEGAL_JOB": _CLUSTER, "OMP_NUM_THREADS": "1"}

    def container(self, pod: str, command: list[str], **variables: str) -> list[str]:
        """The containers of one pod share its volumes."""
        volumes = {"/mnt": self.folder / "models"}
        for path in ("/cache", "/tmp/ray"):
            volumes[path] = self.folder / pod / Path(path).name
            volumes[path].mkdir(parents=True, exist_ok=True)
            volumes[path].chmod(0o777)
        return self.image.container(pod, volumes, self.environment | variables, command)

    def run(self, pod: str, command: list[str], **variables: str) -> tuple[int, str]:
        line = self.container(pod, command, **variables)
        done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout

    def launch(self, pod: str, command: list[str]) -> psutil.Popen:
        with (self.folder / f"{pod}.log").open("ab") as log:
            self.started.append(psutil.Popen(self.container(pod, command), stdout=log, stderr=log))
        return self.started[-1]

    def start(self) -> None:
        """PostgreSQL and S3 have images of their own, so they run outside."""
        services, ports = self.stack.services(cpus=0), self.stack.ports
        (server,) = next(find(only(self.objects, "Deployment"), "containers"))
        line = self.container("mlflow", server["command"], **self._of_mlflow(services["mlflow"]))
        services["mlflow"] = services["mlflow"]._replace(command=line)
        cluster = only(self.objects, "RayCluster")["spec"]
        head = [f"--port={ports['ray']}", f"--dashboard-port={ports['dashboard']}"]
        head += ["--head", "--dashboard-host=0.0.0.0"]
        head += [f"--dashboard-agent-listen-port={ports['agent']}"]
        line = self.container("head", _ray_start("head", cluster["headGroupSpec"], head))
        services["ray"] = services["ray"]._replace(command=line)
        self.stack.start(services)
        worker = [f"--address={_ADDRESSES['head']}:{ports['ray']}", "--num-cpus=2"]
        worker += [f"--memory={10 * 2**30}", "--min-worker-port=20000", "--max-worker-port=21000"]
        self.launch("worker", _ray_start("worker", cluster["workerGroupSpecs"][0], worker))

    @staticmethod
    def _of_mlflow(service: Service) -> dict[str, str]:
        return {k: v for k, v in service.environment.items() if k.startswith("MLFLOW_")}

    def submit(self, job: str, entrypoint: str) -> str:
        """KubeRay's submitter. Returns the log."""
        address = f"--address http://{self.environment['RAY_DASHBOARD_ADDRESS']}"
        line = f"ray job submit {address} --no-wait --submission-id {job} -- {entrypoint} ; "
        line += f"ray job logs {address} --follow {job}"
        return self.run("submitter", ["bash", "-ce", "--", line])[1]

    def kill_head(self) -> None:
        for process in psutil.Process().children():
            if "--head" in process.cmdline():
                process.kill()

    def stop(self) -> None:
        for process in self.started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.stack.stop()


def _ray_start(pod: str, group: Manifest, options: list[str]) -> list[str]:
    stated = [f"--{name}={value}" for name, value in group["rayStartParams"].items()]
    small = f"--object-store-memory={2**29}"
    return [
        "ray",
        "start",
        "--block",
        f"--node-ip-address={_ADDRESSES[pod]}",
        small,
        *stated,
        *options,
    ]


def expect(what: str, holds: object, log: object = "") -> None:
    if not holds:
        raise SystemExit(f"{log}\nFAILED: {what}")
    print(f"{time.strftime('%T')} ok: {what}", flush=True)


def check_libraries(pods: Pods) -> None:
    status, log = pods.run("job", ["python", "-c", _IMPORT_EVERYTHING])
    expect("every module and the speech libraries import", status == 0, log)
    status, log = pods.run("job", ["jegal", "track", "/mnt/empty.mp4", "--out", "s3://jegal/t.csv"])
    expect(
        "a video is decoded, and the person detector runs", status == 2 and "no person" in log, log
    )


def check_jobs(pods: Pods, s3: Any) -> None:
    jobs = {o["metadata"]["name"]: o["spec"] for o in pods.objects if o["kind"] == "RayJob"}
    plain = only(pods.objects, "Job")["spec"]["template"]["spec"]
    (copy_logs,) = (sidecar["command"] for sidecar in plain["initContainers"])
    sidecars = [pods.launch(pod, copy_logs) for pod in ("head", "worker", "job")]

    for name, entrypoint in (
        ("preprocess", jobs["preprocess"]["entrypoint"].replace("videos", "videos/manifest.csv")),
        ("train", f"{jobs['train']['entrypoint']} {shlex.join(tiny_options('/mnt/text'))}"),
    ):
        log = pods.submit(name, entrypoint)
        expect(f"the RayJob {name} succeeds", f"Job '{name}' succeeded" in log, log)
    status, log = pods.run(
        "job", plain["containers"][0]["command"] + plain["containers"][0]["args"]
    )
    expect("the Job evaluate succeeds", status == 0, log)
    log = pods.submit("mistake", f"{jobs['train']['entrypoint']}-misspelt")
    expect("a mistake stops its job, so that it is not retried", "was stopped" in log, log)

    (probe,) = find(jobs["train"]["submitterPodTemplate"], "command")
    status, log = pods.run("submitter", probe, RAY_JOB_SUBMISSION_ID="train")
    expect("the submitter's probe passes", status == 0, log)
    pods.kill_head()
    status, log = pods.run("submitter", probe, RAY_JOB_SUBMISSION_ID="train")
    expect("the submitter's probe fails once the head is lost", status != 0, log)

    for sidecar in sidecars:
        sidecar.children(recursive=True)[-1].terminate()
        expect("a pod's logs are copied as it ends", sidecar.wait() == 0)
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="jegal", Prefix="workspace/logs/")
    kept = [Path(key) for key in find(list(pages), "Key")]
    for pattern in ("head/*/logs/job-driver-train.log", "worker/*/logs/worker-*", "job/job.log"):
        expect(f"the workspace has {pattern}", any(f.match(f"{_CLUSTER}/{pattern}") for f in kept))


def write_inputs(folder: Path) -> Path:
    """Returns a folder of synthetic recordings. What stands in for the model hub is in models/."""
    import av

    (text := folder / "models/text").mkdir(parents=True)
    write_text_encoder(text)
    with av.open(folder / "models/empty.mp4", "w") as video:
        stream = video.add_stream("libx264", 25, width=320, height=240)
        for _ in range(25):
            video.mux(stream.encode(av.VideoFrame(320, 240, "yuv420p")))
        video.mux(stream.encode())
    subprocess.run(["chmod", "-R", "a+rX", folder / "models"], check=True)
    speakers = {"train": 1, "validation": 1, "test": 1}
    return write_demo_sources(folder / "sources", speakers=speakers).parent


def run(image: Image, folder: Path) -> None:
    """In a new network namespace, where each Ray node gets an address."""
    for line in (
        "link set lo up",
        *(f"address add {address}/32 dev lo" for address in _ADDRESSES.values()),
        f"route add 8.8.8.8 dev lo src {_ADDRESSES['head']}",  # Ray finds its address by this route
    ):
        subprocess.run(["ip", *line.split()], check=True)
    sources, pods = write_inputs(folder), Pods(image, folder)
    try:
        pods.start()
        expect("MLflow's server and Ray's head start", True)
        os.environ.update(pods.stack.environment)
        s3 = boto3.client("s3")
        for file in filter(Path.is_file, sources.rglob("*")):
            s3.upload_file(file, "jegal", f"videos/{file.relative_to(sources)}")
        check_libraries(pods)
        check_jobs(pods, s3)
    finally:
        pods.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, help="keep the image in this folder, or reuse it")
    parser.add_argument("--isolated", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    dockerfile = (ROOT / "infra/Dockerfile").read_text()
    if options.isolated:
        run(Image(options.root, dockerfile), options.isolated)
        return
    with tempfile.TemporaryDirectory() as folder:
        root = (options.root or Path(folder, "root")).absolute()
        image = Image(root, dockerfile, build=not root.exists())
        print(f"The image holds {image.size_bytes() / 1e9:.2f} GB.", flush=True)
        again = [sys.executable, "-m", "infra.check_image", "--root", root, "--isolated", folder]
        sys.exit(subprocess.call(["unshare", "--net", *again], cwd=ROOT))


if __name__ == "__main__":
    main()
