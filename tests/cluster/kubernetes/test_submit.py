"""`jegal submit` with no more than the submitter's role. The test plays the operator's part."""

import copy
import os
import signal
import subprocess
import threading

import pytest
import yaml

from jegal.cluster import job_logs
from tests.cluster.kubernetes.api import CORE, JOBS, find
from tests.cluster.kubernetes.parts import Relay, node, serving
from tests.servers import free_ports, wait_for
from tests.small import JEGAL

pytestmark = pytest.mark.slow

TRAIN = ("train", "s3://jegal/corpus")
EVALUATE = ("evaluate", "models:/jegal@champion", "s3://jegal/corpus")
CLUSTER = "/apis/ray.io/v1/namespaces/jegal/rayclusters/jegal"


@pytest.fixture(scope="module")
def logs(api):
    with node(api) as logs:
        yield logs


@pytest.fixture(scope="module")
def token(api):
    return api.kubectl("create", "token", "jegal-submitter", "-njegal").strip()


@pytest.fixture
def log_in(monkeypatch):
    def log_in(kubeconfig):
        monkeypatch.setenv("KUBECONFIG", kubeconfig)

    return log_in


@pytest.fixture(autouse=True)
def as_the_submitter(api, token, log_in):
    log_in(api.kubeconfig("submitter", token=token))
    yield
    for path in JOBS.values():
        api.request("DELETE", f"{path}?propagationPolicy=Background")


class Submitted:
    """A running `jegal submit`, and the controllers' hold on its job."""

    def __init__(self, api, folder, kind, arguments):
        self.api, self.out, self.err = api, folder / "out", folder / "err"
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen([JEGAL, "submit", *arguments], stdout=out, stderr=err)
        (self.job,) = wait_for(lambda: api.request("GET", JOBS[kind])["items"], "the job", 60)
        self.name = self.job["metadata"]["name"]
        self.path = f"{JOBS[kind]}/{self.name}"

    def set(self, **status):
        self.api.request("PATCH", f"{self.path}/status", {"status": status})

    def pod(self, suffix, status, labels=None):
        spec = self.job["spec"]
        template = spec.get("template") or spec["submitterPodTemplate"]
        labels = labels or {"batch.kubernetes.io/job-name": self.name}
        name = f"{self.name}-{suffix}"
        pod = {"metadata": {"name": name, "labels": labels}}
        self.api.request(
            "POST", f"{CORE}/pods", pod | {"spec": template["spec"] | {"nodeName": "node"}}
        )
        self.api.request("PATCH", f"{CORE}/pods/{name}/status", {"status": status})
        return name

    def says(self, text):
        wait_for(lambda: text in self.out.read_text() + self.err.read_text(), repr(text), 60)

    def ends(self, status):
        assert self.process.wait(60) == status, self.err.read_text()
        return self.out.read_text().splitlines(), self.err.read_text().splitlines()


@pytest.fixture
def submit(api, tmp_path):
    started = []

    def submit(kind, *arguments):
        started.append(Submitted(api, tmp_path, kind, arguments))
        return started[-1]

    yield submit
    for each in started:
        each.process.kill()
        each.process.wait()


def container(**state):
    about = {"name": "jegal", "image": "jegal", "imageID": "", "ready": False, "restartCount": 0}
    return [about | {"state": state}]


def test_success_after_a_retry_and_a_dropped_watch(api, token, log_in, submit, logs):
    relay = Relay(api.port)
    with serving(relay) as port:
        log_in(api.kubeconfig("submitter", port, token))
        job = submit("RayJob", *TRAIN)
        job.set(jobDeploymentStatus="Running", jobStatus="RUNNING")
        first = job.pod("a", {"phase": "Running"})
        logs[first] = ["Epoch 1", "[bold]again", "[bold]again"]
        job.says("again")

        relay.cut()
        job.says("Lost touch")
        logs[first] += ["[bold]again", "Epoch 2"]
        job.set(jobDeploymentStatus="Retrying", jobStatus="FAILED", message="The head died.")
        relay.is_cut = False
        job.says("Retrying. The head died.")

        api.request("DELETE", f"{CORE}/pods/{first}?gracePeriodSeconds=0")
        logs[f"{job.name}-b"] = ["Epoch 3"]
        job.pod("b", {"phase": "Succeeded"})
        job.set(jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
        out, err = job.ends(0)
    assert out == ["Epoch 1", *["[bold]again"] * 3, "Epoch 2", "Epoch 3"]
    assert err[-2] == f"Its full logs are in s3://jegal/workspace/logs/{job.name}*"
    assert err[-1] == f"{job.name}: Succeeded"


def test_a_failure_gives_the_jobs_own_status_though_its_submitter_exits_0(submit, logs):
    job = submit("RayJob", *TRAIN)
    logs[f"{job.name}-a"] = ["jegal: S3 does not answer"]
    job.pod("a", {"phase": "Succeeded", "containerStatuses": container(terminated={"exitCode": 0})})
    message = "Job entrypoint command failed with exit code 3, last available logs:\nexit code 9"
    job.set(jobDeploymentStatus="Failed", jobStatus="FAILED", reason="AppFailed", message=message)
    out, err = job.ends(3)
    assert out == ["jegal: S3 does not answer"]
    assert err[-1].endswith("Failed. AppFailed: Job entrypoint command failed with exit code 3")


def test_a_plain_job_that_runs_out_of_memory(submit, logs):
    job = submit("Job", *EVALUATE, "--gpus", "1", "--cpus", "6", "--memory", "20")
    limits = {"cpu": "6", "memory": "20Gi", "nvidia.com/gpu": "1"}
    assert list(find(job.job["spec"]["template"]["spec"]["containers"], "limits")) == [limits]
    killed = container(terminated={"exitCode": 137, "reason": "OOMKilled"})
    job.pod("a", {"phase": "Failed", "containerStatuses": killed})
    conditions = [{"type": kind, "status": "True"} for kind in ("FailureTarget", "Failed")]
    job.set(startTime="2020-01-01T00:00:00Z", failed=1, conditions=conditions)
    assert job.ends(137)[1][-1].endswith("give a larger --memory")


def test_what_holds_a_job_up_is_said_once_and_then_it_is_cancelled(api, submit, cli):
    job = submit("RayJob", *TRAIN, "--gpus", "2")
    cluster = f"{job.name}-abcde"
    job.set(jobDeploymentStatus="Initializing", rayClusterName=cluster)
    stuck = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    stuck["message"] = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu. preemption: none."
    for worker in "ab":
        job.pod(worker, {"conditions": [stuck]}, {"ray.io/cluster": cluster})
    waiting = {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}
    job.pod("c", {"containerStatuses": container(waiting=waiting)}, {"ray.io/cluster": cluster})
    event = {"metadata": {"name": cluster}, "type": "Warning"}
    event["involvedObject"] = {"kind": "RayCluster", "name": cluster, "namespace": "jegal"}
    event["message"] = 'Failed to create worker Pod: pods "d" is forbidden: exceeded quota: gpus'
    api.request("POST", f"{CORE}/events", event)
    job.says("A pod was refused (exceeded quota: gpus)")
    job.says("give --image")
    assert cli("submit", "--list").out.split()[4:7] == [job.name, "RayJob", "Initializing"]

    cli("submit", "--cancel", job.name)
    _, err = job.ends(1)
    (line,) = (line for line in err if "fits no node" in line)
    assert "Insufficient nvidia.com/gpu" in line
    assert "--gpus" in line
    assert err[-1] == f"{job.name}: Cancelled"
    assert api.request("GET", job.path, ok=False).status == 404
    assert "has no job named" in cli("submit", "--cancel", job.name, status=2).err


def test_ctrl_c_leaves_the_job_running_and_it_can_be_followed_again(submit, cli):
    job = submit("RayJob", *TRAIN)
    job.says("New")
    os.kill(job.process.pid, signal.SIGINT)
    assert "--follow" in job.ends(130)[1][-1]
    job.set(jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
    assert "Succeeded" in cli("submit", "--follow", job.name).err


def test_cancelling_a_plain_job_does_not_orphan_its_pods(api, cli):
    name = cli("submit", *EVALUATE, "--detach").out.strip()
    cli("submit", "--cancel", name)
    # Otherwise it would stay, with a finalizer that tells the collector to spare the pods.
    assert api.request("GET", f"{JOBS['Job']}/{name}", ok=False).status == 404


def test_a_dry_run_takes_the_live_clusters_shape_and_starts_nothing(api, cli):
    before = api.request("GET", CLUSTER)["spec"]["workerGroupSpecs"]
    busy = before[0] | {"replicas": 2, "scaleStrategy": {"workersToDelete": ["one"]}}
    busy["template"] = copy.deepcopy(busy["template"])
    busy["template"]["spec"]["nodeSelector"] = {"pool": "live"}
    api.request("PATCH", CLUSTER, {"spec": {"workerGroupSpecs": [busy, before[1]]}})
    options = ("--cpus", "30", "--gpus", "3", "--hours", "1.5", "--image", "mine:1")
    job = yaml.safe_load(cli("submit", *TRAIN, "--preset", "small", *options, "--dry-run").out)
    api.request("PATCH", CLUSTER, {"spec": {"workerGroupSpecs": before}})

    assert not api.request("GET", JOBS["RayJob"])["items"]
    api.kubectl("apply", "--validate=strict", "--dry-run=server", "-f-", objects=[job])
    assert job["spec"]["entrypoint"].endswith(" jegal train s3://jegal/corpus --preset small")
    assert job["spec"]["activeDeadlineSeconds"] == 5400
    assert list(find(job, "image")) == ["mine:1"] * 7
    assert list(find(job, "nodeSelector")) == [{"pool": "live"}]
    assert (list(find(job, "replicas")), list(find(job, "maxReplicas"))) == ([0, 0], [10, 3])
    assert list(find(job, "value")) == ["10x3", "3x7x1"]
    assert not list(find(job, "scaleStrategy"))


def test_a_missing_operator_is_named(api, said_without_kuberay, cli, capsys, monkeypatch):
    assert "install the KubeRay operator" in said_without_kuberay

    monkeypatch.setattr(job_logs, "_OPERATOR_SECONDS", 0)
    name = cli("submit", *TRAIN, "--detach").out.strip()
    threading.Timer(2, api.request, ["DELETE", f"{JOBS['RayJob']}/{name}"]).start()
    with pytest.raises(SystemExit, match="1"):
        cli("submit", "--follow", name)
    assert "check that KubeRay is running" in capsys.readouterr().err


def test_each_refusal_is_one_line_that_says_what_to_do(api, log_in, cli, tmp_path):
    (tmp_path / "broken").write_text("token: [a-secret")
    for kubeconfig, more, advice in [
        (api.kubeconfig("stranger"), [], "ask for the role jegal-submitter"),
        (api.kubeconfig("unknown"), [], "does not accept your login"),
        (api.kubeconfig("admin"), ["--namespace", "nowhere", "--no-check"], "apply an overlay"),
        (api.kubeconfig("admin"), ["--context", "nowhere"], "no cluster is configured"),
        (api.kubeconfig("admin", free_ports(1)[0]), [], "does not answer"),
        (str(tmp_path / "absent"), [], "set KUBECONFIG"),
        (str(tmp_path / "broken"), [], "It is not YAML"),
    ]:
        log_in(kubeconfig)
        said = cli("submit", *TRAIN, *more, status=2).err
        assert advice in said.splitlines()[-1]
        assert "a-secret" not in said
