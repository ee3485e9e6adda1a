"""The checks before a job starts, against objects in a real API server."""

import copy

import pytest

from infra.stack import ROOT
from jegal.cluster.kube import Namespace
from jegal.cluster.manifests import Size, job_manifest
from jegal.cluster.preflight import preflight
from tests.cluster.kubernetes.api import JOBS, as_the_operator, only, rendered
from tests.servers import BUCKET

pytestmark = pytest.mark.slow

NAMESPACE = "checked"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
NODES, CLASSES = "/api/v1/nodes", "/apis/storage.k8s.io/v1/storageclasses"
TRAIN = ("train", f"s3://{BUCKET}/corpus")
GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


def in_namespace(objects, namespace=NAMESPACE):
    objects = copy.deepcopy(objects)
    for each in objects:
        each["metadata"]["name" if each["kind"] == "Namespace" else "namespace"] = namespace
    return objects


@pytest.fixture(scope="module")
def installed(api, s3_endpoint):
    """The gpu overlay, with a bucket that this machine can see."""
    objects = in_namespace(rendered("gpu"))
    settings = only(objects, "ConfigMap")["data"]
    settings |= {name: value.replace("YOUR-BUCKET", BUCKET) for name, value in settings.items()}
    settings["AWS_ENDPOINT_URL"] = s3_endpoint
    api.kubectl("apply", "-f-", objects=objects)
    assert api.run(ROOT / "k8s/secrets.sh", NAMESPACE).returncode == 0
    as_the_operator(api, NAMESPACE)
    return objects


class Cluster:
    def __init__(self, api, objects):
        self.api, self.objects, self.made = api, objects, []
        self.ray = copy.deepcopy(only(objects, "RayCluster"))

    def add(self, path, name, labels=None, **fields):
        self.api.request("POST", path, {"metadata": {"name": name, "labels": labels}} | fields)
        self.made.append(f"{path}/{name}")

    def add_nodes(self, count, cpus="7910m", memory="27Gi", gpus=0, disk="44Gi", **spec):
        """By default, what a cloud's node of 8 CPUs and 32 GiB has left for pods."""
        has = {"cpu": cpus, "memory": memory, "ephemeral-storage": disk, "nvidia.com/gpu": gpus}
        spec = {"taints": [GPU_TAINT] if gpus else []} | spec
        for _ in range(count):
            self.add(NODES, f"node-{len(self.made)}", status={"allocatable": has})
            # The server taints a new node until its kubelet reports.
            self.api.request("PATCH", self.made[-1], {"spec": spec})

    def add_enough_nodes(self):
        self.add_nodes(2)
        self.add_nodes(4, gpus=1)

    def add_claim(self, name, labels=None, **spec):
        spec |= {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
        self.add(f"{CORE}/persistentvolumeclaims", name, labels, spec=spec)

    def check(self, command=TRAIN, kind="RayJob", **size):
        """Returns the problems and the notes."""
        job = job_manifest(command, kind, self.ray, Size(**{"cpus": 7} | size))
        found = preflight(Namespace(NAMESPACE), job, command)
        return [[each.text for each in found if each.is_fatal == fatal] for fatal in (True, False)]


@pytest.fixture
def cluster(api, installed, s3_endpoint, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", api.kubeconfig("admin"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    api.request("DELETE", NODES)
    yield (cluster := Cluster(api, installed))
    for path in cluster.made:
        api.request("PATCH", path, {"metadata": {"finalizers": None}})
        api.request("DELETE", path)


def test_the_gpu_overlay_fits_usual_nodes(cluster):
    cluster.add_enough_nodes()
    assert cluster.check() == cluster.check(kind="Job", gpus=1) == [[], []]


def test_the_cpu_overlay_fits_nodes_of_4_cpus_and_16_gib(cluster):
    cluster.add_nodes(2, cpus="3860m", memory="12Gi")
    cluster.ray = only(rendered("cpu"), "RayCluster")
    assert cluster.check(cpus=None) == cluster.check(kind="Job", cpus=None) == [[], []]


def test_pods_of_a_whole_node_fit_it_and_no_smaller_one(cluster):
    cluster.add_enough_nodes()
    (problem,), _ = cluster.check(gpus_per_pod=4)
    assert "4 GPU(s) and the nearest node has 1 GPU(s), so lower --gpus-per-pod" in problem
    cluster.add_nodes(1, cpus="47810m", memory="178Gi", gpus=4)
    assert cluster.check(gpus_per_pod=4) == [[], []]


def test_a_pod_of_a_nodes_nominal_size_does_not_fit(cluster):
    cluster.add_nodes(1, disk="17Gi")
    (problem,), _ = cluster.check(kind="Job", cpus=8, memory_gib=32)
    assert "8.02 CPU(s) and the nearest node has 7.91 CPU(s)" in problem
    assert "lower --memory" in problem
    assert "larger disks" in problem


def test_gpus_that_are_missing_tainted_or_too_few(cluster):
    cluster.add_nodes(1)
    assert "device plugin, or give --gpus 0" in cluster.check()[0][0]
    assert cluster.check(gpus=0) == [[], []]
    cluster.add_nodes(1, gpus=1, taints=[{"key": "team", "effect": "NoSchedule"}])
    assert "has a taint (team)" in cluster.check()[0][0]
    cluster.add_nodes(3, gpus=1)
    assert cluster.check()[0] == ["The nodes can hold only 3 of the 4 gpu pods: give --gpus 3."]


def test_what_an_autoscaler_may_supply_is_not_refused(cluster):
    assert cluster.check()[0] == []  # with no node at all
    cluster.add_nodes(1, cpus="2", memory="6Gi", providerID="aws:///us-east-1a/i-1")
    problems, notes = cluster.check()
    assert problems == []
    assert len(notes) == 3
    assert all("Unless an autoscaler adds such nodes" in note for note in notes)


def test_a_quota_refuses_what_could_never_run_and_lets_the_rest_wait(cluster):
    cluster.add_enough_nodes()
    hard = {"requests.nvidia.com/gpu": "2", "limits.memory": "1Ti", "pods": "10"}
    cluster.add(f"{CORE}/resourcequotas", "team", spec={"hard": hard})
    cluster.api.request("PATCH", f"{cluster.made[-1]}/status", {"status": {"used": {"pods": "8"}}})
    (problem,), _ = cluster.check()
    assert "allows 2 GPU(s), and the job needs 4 GPU(s)" in problem
    problems, (note,) = cluster.check(gpus=2)
    assert problems == []
    assert "has 2 pods left, and the job may use 5 pods" in note


def test_volumes_that_would_never_be_bound(cluster):
    cluster.add_enough_nodes()
    volumes = cluster.ray["spec"]["headGroupSpec"]["template"]["spec"]["volumes"]
    for name in ("absent", "disk", "files", "misspelt"):
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    cluster.add(CLASSES, "disk", provisioner="ebs.csi.aws.com")
    cluster.add(CLASSES, "files", provisioner="efs.csi.aws.com")
    for name in ("disk", "files", "misspelt"):
        cluster.add_claim(name, storageClassName=name)
    cluster.add_claim("data-jegal-postgres-0", {"jegal/role": "postgres"})
    cluster.add_claim("someone-elses")
    absent, no_class, disk, misspelt = cluster.check()[0]
    assert "absent is missing" in absent
    assert "data-jegal-postgres-0 has no storage class" in no_class
    assert "serve one node" in disk
    assert "misspelt, which does not exist" in misspelt


def test_a_bucket_is_checked_only_in_the_clusters_own_store(cluster, monkeypatch):
    cluster.add_enough_nodes()
    command = ("preprocess", f"s3://{BUCKET}/videos", "--out=s3://misspelt/corpus")
    (problem,), notes = cluster.check(command)
    assert (problem.startswith("The bucket misspelt does not exist"), notes) == (True, [])
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    problems, notes = cluster.check(command)
    assert (problems, ["was not checked" in note for note in notes]) == ([], [True, True])

    spec = only(cluster.objects, "Deployment")["spec"]["template"]["spec"]
    cluster.add(f"{CORE}/pods", "mlflow", {"jegal/role": "mlflow"}, spec=spec)
    path = f"{cluster.made[-1]}/status"
    cluster.api.request("PATCH", path, {"status": {"phase": "Running"}})
    assert "mlflow is not ready" in cluster.check()[1][0]
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    cluster.api.request("PATCH", path, {"status": ready})
    assert cluster.check() == [[], []]


def test_a_researcher_is_told_what_was_not_checked(cluster, monkeypatch):
    cluster.add_nodes(1, cpus="1")
    monkeypatch.setenv("KUBECONFIG", cluster.api.kubeconfig("researcher"))
    assert cluster.check() == [[], ["Your login may not check the nodes, Secrets."]]


def test_submit_says_every_problem_at_once_and_starts_nothing(api, cli, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", api.kubeconfig("admin"))
    objects = in_namespace(rendered("gpu"), "unready")
    api.kubectl("apply", "-f-", objects=[o for o in objects if o["kind"] != "ServiceAccount"])
    submit = ("submit", *TRAIN, "--namespace", "unready", "--detach")
    said = cli(*submit, status=2).err.splitlines()
    problems = "\n".join(line for line in said if line.startswith("Problem:"))
    for named in (
        *("No operator has taken", "account jegal-head is missing", "YOUR-BUCKET"),
        *("Secret jegal-ray is missing: run k8s/secrets.sh unready", "Secret jegal-mlflow-jobs"),
    ):
        assert named in problems
    assert "6 problem(s) above" in said[-1]
    jobs = JOBS["RayJob"].replace("/jegal/", "/unready/")
    assert not api.request("GET", jobs)["items"]
    cli(*submit, "--no-check")
    assert api.request("GET", jobs)["items"]
