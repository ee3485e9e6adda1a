"""The local stack in the cluster's place: the manifests' commands, run with their environments."""

import os
import re
import shlex
import subprocess
import sys
from base64 import b64decode
from contextlib import contextmanager

import urllib3

from infra.stack import HOST, PATH, ROOT, Stack, ray_home
from tests.cluster.kubernetes.api import (
    CORE,
    as_the_kubelet_expands,
    find,
    only,
    pod_templates,
    rendered,
)
from tests.servers import running, tool, wait_for

_SERVICES = {"jegal-mlflow": "mlflow", "jegal-s3": "s3.port", "jegal-postgres": "postgres"}
# `ray start` adds no node to a head on loopback, so this is made as in Ray's own tests.
_WORKER = """
import os, signal
from ray._private.node import Node
from ray._private.parameter import RayParams
ports = dict(node_manager_port=0, min_worker_port=0, max_worker_port=0)
joining = dict(gcs_address=os.environ["RAY_ADDRESS"], include_log_monitor=False)
node = Node(RayParams(num_cpus=2, dashboard_agent_listen_port=None, **joining, **ports))
signal.pause()
"""


class LocalCluster:
    def __init__(self, api, folder):
        tool("postgres"), tool("weed")
        self.folder, self.stack = folder, Stack(folder)
        self.objects = rendered("cpu") + rendered("cpu-jobs")
        self._sources = {
            secret["metadata"]["name"]: {
                k: b64decode(v).decode() for k, v in secret["data"].items()
            }
            for secret in api.request("GET", f"{CORE}/secrets")["items"]
        }
        secrets = {k: v for data in self._sources.values() for k, v in data.items()}
        self.stack.secrets = secrets | {"RAY_AUTH_TOKEN": secrets["auth_token"]}
        self._sources["jegal"] = only(self.objects, "ConfigMap")["data"]
        known = self.stack.environment
        self.mlflow, self._jobs = known["MLFLOW_TRACKING_URI"], known["RAY_API_SERVER_ADDRESS"]
        self._added_by_kuberay = {k: v for k, v in known.items() if k.startswith("RAY_")}

    def start(self):
        services = self.stack.services(cpus=0)
        server = container(only(self.objects, "Deployment"))
        listening = {"MLFLOW_HOST": HOST, "MLFLOW_PORT": str(self.stack.ports["mlflow"])}
        services["mlflow"] = services["mlflow"]._replace(
            command=server["command"],
            environment=self.environment(server) | listening | {"MLFLOW_WORKERS": "1"},
        )
        head = self.environment(container(self._ray_cluster["headGroupSpec"]))
        smaller = {"JEGAL_CPU_NODES": "1x2"}
        services["ray"] = services["ray"]._replace(
            environment=head | self._added_by_kuberay | smaller
        )
        self.stack.start(services)

    @property
    def _ray_cluster(self):
        return only(self.objects, "RayJob", "train")["spec"]["rayClusterSpec"]

    def environment(self, container):
        """As the kubelet would set it, with the Services and the cache at their local places."""
        values = {}
        for source in find(container.get("envFrom"), "name"):
            values |= self._sources[source]
        values |= {e["name"]: e["value"] for e in container.get("env", []) if "value" in e}
        return {name: self._local(value) for name, value in values.items()}

    def _local(self, value):
        value = re.sub(r"^/cache", str(self.folder / "cache"), value)
        value = re.sub(r"(?<=:5432)/mlflow", "/postgres", value)  # initdb makes only this one
        for service, port in _SERVICES.items():
            value = re.sub(rf"(?<=[/@]){service}:\d+", f"{HOST}:{self.stack.ports[port]}", value)
        return value

    def _pod(self, environment):
        outside = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")}
        local = {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"} | ray_home(self.folder / "home")
        return outside | local | environment

    def run_job(self, kind, *more, status=0):
        """A Job's or a CronJob's command, with `more` arguments."""
        job = container(only(self.objects, kind))
        command, environment = [*job["command"], *job["args"], *more], self.environment(job)
        command = [part.replace("/tmp/ray", str(self.folder)) for part in command]
        done = subprocess.run(command, env=self._pod(environment), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def submit(self, entrypoint, *options):
        """As KubeRay's submitter does it. Returns the job's id."""
        job = f"job-{os.urandom(4).hex()}"
        line = (
            f"ray job submit --no-wait --submission-id {job} {shlex.join(options)} -- {entrypoint}"
        )
        environment = self._pod(self._added_by_kuberay)
        command = ["bash", "-c", as_the_kubelet_expands(line, environment)]
        subprocess.run(command, env=environment, cwd=ROOT, check=True, capture_output=True)
        return job

    def submit_ray_job(self, name, *more):
        entrypoint = only(self.objects, "RayJob", name)["spec"]["entrypoint"]
        return self.submit(f"{entrypoint} {shlex.join(more)}")

    def ray(self, path, method="GET"):
        headers = {"Authorization": f"Bearer {self.stack.secrets['RAY_AUTH_TOKEN']}"}
        return urllib3.request(method, f"{self._jobs}/api/{path}", headers=headers).json()

    def has_ended(self, job):
        return self.ray(f"jobs/{job}")["status"] in ("SUCCEEDED", "FAILED", "STOPPED")

    def result(self, job, status="SUCCEEDED"):
        wait_for(lambda: self.has_ended(job), "the job's end", 300, pause=0.5)
        log = self.ray(f"jobs/{job}/logs")["logs"]
        assert self.ray(f"jobs/{job}")["status"] == status, log
        return log

    @contextmanager
    def worker_once_asked_for(self, job):
        """The autoscaler's part: no worker exists until the job waits for one."""

        def demand():
            assert not self.has_ended(job), self.ray(f"jobs/{job}/logs")["logs"]
            report = self.ray("cluster_status")["data"]["clusterStatus"]
            return any(find([*find(report, "resourceDemand"), *find(report, "pgDemand")], "CPU"))

        wait_for(demand, "the job to ask for CPUs", pause=0.5)
        group = self._ray_cluster["workerGroupSpecs"][0]
        environment = self._pod(self.environment(container(group)) | self._added_by_kuberay)
        command = [sys.executable, "-c", _WORKER]
        with running(command, self.folder / "worker.log", env=environment) as worker:
            wait_for(lambda: self._live_nodes() == 2, "the worker", 60, pause=0.5)
            yield
            worker.terminate()
            wait_for(lambda: self._live_nodes() == 1, "the worker to leave", 60, pause=0.5)
            worker.wait(60)

    def _live_nodes(self):
        return list(find(self.ray("v0/nodes"), "state")).count("ALIVE")


def container(owner):
    return pod_templates(owner)[0]["spec"]["containers"][0]
