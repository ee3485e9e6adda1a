"""Whether a job's pods fit the cluster's nodes and the namespace's quotas."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from jegal.cluster.manifests import GPU, Manifest

_DISK = "ephemeral-storage"
_ADVICE = {
    "cpu": "lower its CPUs in the overlay",
    "memory": "lower --memory, or its memory in the overlay",
    _DISK: "give the nodes larger disks, or lower its request in the overlay",
    GPU: "lower --gpus-per-pod, or --gpus for a plain Job",
}


class Finding(NamedTuple):
    text: str
    is_fatal: bool = True  # the job could never run, and would not merely wait


class PodGroup(NamedTuple):
    name: str
    most: int
    needed: int  # how many the job cannot do without
    spec: Manifest
    added: Manifest  # the resources of a container that KubeRay adds

    def amounts(self, kind: str) -> Counter[str]:
        """One pod's `requests` or `limits`. A limit without a request is also the request."""
        sidecars = [c for c in self.spec.get("initContainers", []) if c.get("restartPolicy")]
        running = [c.get("resources", {}) for c in (*self.spec["containers"], *sidecars)]
        total: Counter[str] = Counter()
        for resources in (*running, self.added):
            total.update(_parsed(resources.get("limits", {}) | resources.get(kind, {})))
        return total


def pod_groups(job: Manifest) -> list[PodGroup]:
    spec = job["spec"]
    if job["kind"] == "Job":
        return [PodGroup("job's", 1, 1, spec["template"]["spec"], {})]
    cluster = spec["rayClusterSpec"]
    autoscaler = cluster.get("autoscalerOptions", {}).get("resources", {})
    groups = [
        PodGroup("head", 1, 1, cluster["headGroupSpec"]["template"]["spec"], autoscaler),
        PodGroup("submitter", 1, 1, spec["submitterPodTemplate"]["spec"], {}),
    ]
    for workers in cluster["workerGroupSpecs"]:
        if count := workers["maxReplicas"]:
            group = PodGroup(workers["groupName"], count, 1, workers["template"]["spec"], {})
            # Training starts only once it has all of its GPUs.
            groups.append(group._replace(needed=count) if group.amounts("limits")[GPU] else group)
    return groups


def check_nodes(groups: list[PodGroup], nodes: list[Manifest]) -> Iterator[Finding]:
    """Other pods are ignored, since they may end."""
    # A node autoscaler works only with nodes that have a provider, and may have none running.
    may_grow = not nodes or any(node["spec"].get("providerID") for node in nodes)
    for group in groups:
        if found := _shortage(group, nodes):
            waits = " Unless an autoscaler adds such nodes, the job will wait." if may_grow else ""
            yield Finding(found.text + waits, found.is_fatal and not may_grow)


def _shortage(group: PodGroup, nodes: list[Manifest]) -> Finding | None:
    wanted, pod = +group.amounts("requests"), f"the {group.name} pod"
    selector = group.spec.get("nodeSelector", {})
    nodes = [n for n in nodes if selector.items() <= n["metadata"].get("labels", {}).items()]
    if not nodes:
        labels = f" with the labels {selector} of {pod}'s nodeSelector" if selector else ""
        return Finding(f"There is no node{labels} for {pod}.")
    if wanted[GPU] and not (nodes := [node for node in nodes if _allocatable(node)[GPU]]):
        return Finding(f"No node offers {GPU}: install NVIDIA's device plugin, or give --gpus 0.")
    if not (allowed := [node for node in nodes if not _barring_taints(node, group.spec)]):
        taints = sorted({key for node in nodes for key in _barring_taints(node, group.spec)})
        return Finding(
            f"Each node for {pod} has a taint ({', '.join(taints)}): add a toleration in the "
            "overlay, or add other nodes.",
            # Kubernetes sets these while a node is cordoned or unwell.
            not any(key.startswith("node.kubernetes.io/") for key in taints),
        )
    sizes = list(map(_allocatable, allowed))
    fitting = sum(int(min(size[name] // wanted[name] for name in wanted)) for size in sizes)
    if not fitting:
        best = min(sizes, key=lambda size: (len(wanted - size), -size["memory"]))
        lacks = (
            f"{_shown(name, wanted[name])} and the nearest node has {_shown(name, best[name])}, so "
            f"{_ADVICE.get(name, 'change the overlay')}"
            for name in wanted - best
        )
        return Finding(f"No node can hold {pod}. It asks for {'; and for '.join(lacks)}.")
    if fitting < group.most:
        option, each = ("--gpus", wanted[GPU]) if wanted[GPU] else ("--cpus", int(wanted["cpu"]))
        return Finding(
            f"The nodes can hold only {fitting} of the {group.most} {group.name} pods: give "
            f"{option} {fitting * each}.",
            fitting < group.needed,
        )
    return None


def _barring_taints(node: Manifest, pod: Manifest) -> list[str]:
    def tolerates(toleration: Manifest, taint: Manifest) -> bool:
        any_value = toleration.get("operator") == "Exists"
        return all(
            toleration.get(part) in (None, "", taint[part]) for part in ("key", "effect")
        ) and (any_value or toleration.get("value", "") == taint.get("value", ""))

    return [
        taint["key"]
        for taint in node["spec"].get("taints", [])
        if taint["effect"] != "PreferNoSchedule"
        and not any(tolerates(toleration, taint) for toleration in pod.get("tolerations", []))
    ]


def check_quotas(groups: list[PodGroup], quotas: list[Manifest]) -> Iterator[Finding]:
    for quota in quotas:
        if quota["spec"].get("scopes") or quota["spec"].get("scopeSelector"):
            continue  # it may not apply to these pods
        used = _parsed(quota.get("status", {}).get("used", {}))
        for key, allowed in _parsed(quota["spec"].get("hard", {})).items():
            kind = "limits" if key.startswith("limits.") else "requests"
            name = key.removeprefix(f"{kind}.").removeprefix("count/")
            each = [1 if name == "pods" else group.amounts(kind)[name] for group in groups]
            least = sum(amount * group.needed for amount, group in zip(each, groups, strict=True))
            most = sum(amount * group.most for amount, group in zip(each, groups, strict=True))
            about = f"The quota {quota['metadata']['name']} on {key}"
            advice = "ask for less with --cpus, --gpus or --memory, or have it raised"
            if least > allowed:
                needs = f"the job needs {_shown(name, least)}"
                yield Finding(f"{about} allows {_shown(name, allowed)}, and {needs}: {advice}.")
            elif most > (left := max(0, allowed - used[key])):
                needs = f"the job may use {_shown(name, most)}, so it may wait"
                yield Finding(f"{about} has {_shown(name, left)} left, and {needs}.", False)


def _allocatable(node: Manifest) -> Counter[str]:
    return _parsed(node.get("status", {}).get("allocatable", {}))


def _parsed(quantities: Manifest) -> Counter[str]:
    return Counter({name: parse_quantity(amount) for name, amount in quantities.items()})


def _shown(name: str, amount: Decimal | int) -> str:
    if name in ("memory", _DISK):
        return f"{amount / 2**30:.1f} GiB of {'disk' if name == _DISK else name}"
    unit = {"cpu": "CPU(s)", GPU: "GPU(s)"}.get(name, name)
    return f"{float(amount):g} {unit}"
