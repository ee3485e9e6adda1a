"""A command as a RayJob or a Job, from the templates in k8s/."""

import json
import math
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import yaml
from kubernetes.utils import parse_quantity

from jegal.cluster.nodes import CPU_NODES, GPU_NODES
from jegal.errors import JegalError

Manifest = dict[str, Any]

JOB_LABEL = "jegal/job"
GPU = "nvidia.com/gpu"
_ENTRYPOINT = ("python", "-m", "jegal.cluster.entrypoint", "jegal")
_PLACEMENT = ("affinity", "nodeSelector", "tolerations", "runtimeClassName", "imagePullSecrets")


@dataclass(frozen=True, kw_only=True)
class Size:
    """A value of None keeps the template's."""

    cpus: int | None = None
    gpus: int | None = None
    gpus_per_pod: int | None = None
    memory_gib: int | None = None
    hours: float | None = None


def template(name: str) -> Manifest:
    """The files in templates/ are links into k8s/, which a wheel holds as copies."""
    text = (Path(__file__).parent / f"templates/{name}.yaml").read_text()
    return _copy(yaml.safe_load(text))


def job_manifest(
    arguments: Sequence[str], kind: str, cluster: Manifest, size: Size, image: str | None = None
) -> Manifest:
    """`cluster` is a RayCluster, which gives the image and the pods' shapes and places."""
    spec = _copy(cluster["spec"])
    job = (_ray_job if kind == "RayJob" else _plain_job)(arguments, spec, size)
    name = f"{arguments[0]}-{secrets.token_hex(3)}"
    job["metadata"] = {"name": name, "labels": {JOB_LABEL: arguments[0]}}
    if size.hours:
        job["spec"]["activeDeadlineSeconds"] = math.ceil(3600 * size.hours)
    overlays = _container(spec["headGroupSpec"])["image"]
    for pod in pod_templates(job):
        first, *others = containers(pod)
        # A site's own sidecars keep their images.
        for container in (first, *(other for other in others if other["name"] == "logs")):
            container["image"] = image or overlays
    return job


def pod_templates(job: Manifest) -> list[Manifest]:
    if job["kind"] == "Job":
        return [job["spec"]["template"]]
    cluster = job["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [job["spec"]["submitterPodTemplate"], *(group["template"] for group in groups)]


def containers(pod: Manifest) -> list[Manifest]:
    """The main one first."""
    return [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]


def _ray_job(arguments: Sequence[str], spec: Manifest, size: Size) -> Manifest:
    job = template("ray-job")
    # Before bash sees this line, the kubelet expands $(NAME) and $$ in it, whatever the quotes.
    # Every $ is inside single quotes, so closing and reopening them hides it and changes nothing.
    entrypoint = shlex.join([*_ENTRYPOINT, *arguments]).replace("$", "$''")
    job["spec"] |= {"entrypoint": entrypoint, "rayClusterSpec": spec}
    spec.pop("upgradeStrategy", None)  # KubeRay refuses it in a RayJob's cluster
    _place(job["spec"]["submitterPodTemplate"], like=spec["headGroupSpec"])

    stated = {}
    for name, resource, wanted, variable in (
        ("cpu", "cpu", size.cpus, CPU_NODES),
        ("gpu", GPU, size.gpus, GPU_NODES),
    ):
        group = _group(spec, name)
        if not (each := _limit(group, resource)):
            raise JegalError(f"the RayCluster's worker group {name!r} asks for no {resource}")
        if resource == GPU and size.gpus_per_pod:
            _scale(group, Fraction(size.gpus_per_pod, each))
            wanted = max(1, group["maxReplicas"] * each) if wanted is None else wanted
            each = size.gpus_per_pod
        if wanted is not None:
            group["maxReplicas"] = math.ceil(wanted / each)
        if size.memory_gib:
            _set_limit(group, "memory", f"{size.memory_gib}Gi")
        # These describe the running cluster's current state.
        group |= {"replicas": 0, "minReplicas": 0}
        group.pop("scaleStrategy", None)
        shape = (group["maxReplicas"], _limit(group, "cpu"), _limit(group, GPU))
        stated[variable] = "x".join(map(str, shape if shape[2] else shape[:2]))
    head = _container(spec["headGroupSpec"])
    kept = [entry for entry in head.get("env", []) if entry["name"] not in stated]
    head["env"] = kept + [{"name": name, "value": value} for name, value in stated.items()]
    return job


def _plain_job(arguments: Sequence[str], spec: Manifest, size: Size) -> Manifest:
    if size.gpus_per_pod:
        raise JegalError("a plain Job is one pod, so give --gpus in place of --gpus-per-pod")
    job, worker = template("evaluate"), _group(spec, "gpu" if size.gpus else "cpu")
    pod, container = job["spec"]["template"], _container(job["spec"])
    _place(pod, like=worker)
    pod["spec"]["volumes"] = worker["template"]["spec"]["volumes"]
    for each in containers(pod):
        each |= _copy({key: _container(worker)[key] for key in ("envFrom", "volumeMounts")})
    container["args"] = [argument.replace("$", "$$") for argument in arguments]  # for the kubelet
    memory = size.memory_gib and f"{size.memory_gib}Gi"
    for resource, amount in (("cpu", size.cpus), (GPU, size.gpus), ("memory", memory)):
        if amount:
            _set_limit(job["spec"], resource, str(amount))
    return job


def _group(spec: Manifest, name: str) -> Manifest:
    for group in spec.get("workerGroupSpecs", []):
        if group["groupName"] == name:
            return group
    raise JegalError(f"the RayCluster has no worker group named {name!r}, as k8s/base has")


def _container(owner: Manifest) -> Manifest:
    return owner["template"]["spec"]["containers"][0]


def _limit(group: Manifest, resource: str) -> int:
    """Rounded up, as Ray does."""
    resources = _container(group)["resources"]
    amounts = resources.get("requests", {}) | resources.get("limits", {})
    return math.ceil(parse_quantity(amounts.get(resource, 0)))


def _set_limit(owner: Manifest, resource: str, amount: str) -> None:
    resources = _container(owner)["resources"]
    resources.setdefault("limits", {})[resource] = amount
    resources.get("requests", {}).pop(resource, None)  # it then equals the limit


def _scale(group: Manifest, factor: Fraction) -> None:
    """Each GPU keeps its share of the CPUs and the memory."""
    mebibytes = math.ceil(factor * _limit(group, "memory") / 2**20)
    _set_limit(group, "memory", f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi")
    for resource in ("cpu", GPU):
        _set_limit(group, resource, str(math.ceil(factor * _limit(group, resource))))


def _place(pod: Manifest, like: Manifest) -> None:
    other, own = like["template"]["spec"], pod["spec"].get("affinity")
    pod["spec"] |= _copy({key: other[key] for key in _PLACEMENT if key in other})
    if own:
        pod["spec"]["affinity"] |= own


def _copy(manifest: Manifest) -> Manifest:
    """Unlike `deepcopy`, this gives separate copies of objects that YAML aliases share."""
    return json.loads(json.dumps(manifest))
