"""What would leave a job Pending, found before it is created."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jegal.cluster.capacity import Finding, check_nodes, check_quotas, pod_groups
from jegal.cluster.job_status import obstacles
from jegal.cluster.kube import SHARED_NAME, Forbidden, Namespace, NotFound
from jegal.cluster.manifests import Manifest
from jegal.errors import JegalError, StorageError
from jegal.storage import Location

_PLACEHOLDER = "YOUR-BUCKET"
_ONE_NODE_DISKS = (
    *("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs"),
    *("pd.csi.storage.gke.io", "kubernetes.io/gce-pd", "disk.csi.azure.com"),
    *("cinder.csi.openstack.org", "rancher.io/local-path"),
)
_APPLY = "apply an overlay from k8s/"


def preflight(namespace: Namespace, job: Manifest, command: Sequence[str]) -> list[Finding]:
    """Every finding at once. The last one names what this login could not check, if anything."""
    return _Preflight(namespace, job, command).findings()


class _Preflight:
    def __init__(self, namespace: Namespace, job: Manifest, command: Sequence[str]) -> None:
        self._namespace, self._job, self._command = namespace, job, command
        self._groups = pod_groups(job)

    def findings(self) -> list[Finding]:
        namespace, groups = self._namespace, self._groups
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "the operator": self._operator,
            "the nodes": lambda: check_nodes(groups, namespace.read_all("node")),
            "quotas": lambda: check_quotas(groups, namespace.read_all("resource_quota")),
            "service accounts": self._service_accounts,
            "Secrets": self._secrets,
            "volumes": self._volumes,
            "the standing pods": self._standing_pods,
            "the settings": self._settings,
        }
        found: list[Finding] = []
        forbidden = []
        for subject, check in checks.items():
            try:
                for finding in check():
                    found.append(finding)  # one by one, since a later request may be forbidden
            except Forbidden as error:
                forbidden.append("storage classes" if "storageclasses" in str(error) else subject)
        if forbidden:
            found.append(Finding(f"Your login may not check {', '.join(forbidden)}.", False))
        return list(dict.fromkeys(found))

    def _operator(self) -> Iterator[Finding]:
        if self._job["kind"] != "RayJob":
            return
        try:
            self._namespace.check_kind("RayJob")
        except NotFound as error:
            yield Finding(f"{str(error)[0].upper()}{str(error)[1:]}.")
            return
        # Only the operator writes a status, and reading one needs no rights outside the namespace.
        cluster = self._namespace.get("RayCluster", SHARED_NAME)
        if cluster and not cluster.get("status"):
            yield Finding(
                f"No operator has taken the RayCluster {SHARED_NAME}: check that KubeRay is "
                f"running, and that it watches the namespace {self._namespace.name}."
            )

    def _service_accounts(self) -> Iterator[Finding]:
        for name in sorted(set(_find(self._job, "serviceAccountName"))):
            if not self._namespace.read("service_account", name):
                yield Finding(f"The service account {name} is missing: {_APPLY}.")

    def _secrets(self) -> Iterator[Finding]:
        references = [*_find(self._job, "secretRef"), *_find(self._job, "secretKeyRef")]
        names = {each["name"] for each in references if not each.get("optional")}
        names |= {each.get("secretName") for each in _find(self._job, "authOptions")}
        inside = self._has_own_s3()
        advice = f"run k8s/secrets.sh {self._namespace.name}{' --s3' if inside else ''}"
        for name in sorted(filter(None, names | {"jegal-s3" if inside else None})):
            if not self._namespace.read("secret", name):
                yield Finding(f"The Secret {name} is missing: {advice}.")

    def _has_own_s3(self) -> bool:
        return "//jegal-s3:" in self._namespace.settings().get("AWS_ENDPOINT_URL", "")

    def _volumes(self) -> Iterator[Finding]:
        """Those of the job, and those of the servers that it needs."""
        mounted = set(_find(self._job, "claimName"))
        claims = {
            c["metadata"]["name"]: c for c in self._namespace.read_all("persistent_volume_claim")
        }
        for name in sorted(mounted - claims.keys()):
            yield Finding(f"The volume claim {name} is missing: {_APPLY}.")
        unbound = {
            name: claim["spec"]
            for name, claim in claims.items()
            if name in mounted or "jegal/role" in claim["metadata"].get("labels", {})
            if claim["status"]["phase"] == "Pending" and not claim["spec"].get("volumeName")
        }
        named = {name: spec for name, spec in unbound.items() if spec.get("storageClassName")}
        for name in sorted(unbound.keys() - named.keys()):
            yield Finding(
                f"The volume claim {name} has no storage class: make one the default, or name one."
            )
        classes = self._namespace.read_all("storage_class") if named else []
        provisioners = {each["metadata"]["name"]: each["provisioner"] for each in classes}
        for name, spec in named.items():
            about = f"The volume claim {name} has the storage class {spec['storageClassName']}"
            if (provisioner := provisioners.get(spec["storageClassName"])) is None:
                yield Finding(f"{about}, which does not exist: name another.")
            elif "ReadWriteMany" in spec["accessModes"] and provisioner in _ONE_NODE_DISKS:
                yield Finding(
                    f"{about}, whose disks serve one node: name a class of shared files, or leave "
                    "out components/shared-cache."
                )

    def _standing_pods(self) -> Iterator[Finding]:
        """They share the job's image, Secrets and bucket, so they show what the login cannot."""
        servers = self._namespace.pods("jegal/role in (mlflow,postgres,s3)")
        for pod in (*self._namespace.pods(f"ray.io/cluster={SHARED_NAME}"), *servers):
            yield from (Finding(line, False) for line in obstacles(pod))
        for pod in servers:
            if pod.status.phase == "Running" and not _is_ready(pod):
                name = pod.metadata.name
                log = f"kubectl -n {self._namespace.name} logs {name}"
                yield Finding(f"{name} is not ready, and the job needs it: see `{log}`.", False)

    def _settings(self) -> Iterator[Finding]:
        if not (settings := self._namespace.settings()):
            yield Finding(f"The ConfigMap {SHARED_NAME} is missing: {_APPLY}.")
            return
        if any(_PLACEHOLDER in value for value in settings.values()):
            yield Finding(
                f"Put your bucket's name for {_PLACEHOLDER} in the overlay, and apply it."
            )
        buckets = _buckets(*self._command, settings.get("JEGAL_WORKSPACE", "")) - {_PLACEHOLDER}
        if any(map(_is_ready, self._namespace.pods("jegal/role=mlflow"))):
            # The server has reached this one, with the keys that a job has.
            buckets -= _buckets(settings.get("MLFLOW_ARTIFACTS_DESTINATION", ""))
        for bucket in sorted(buckets):
            yield from _check_bucket(bucket, settings.get("AWS_ENDPOINT_URL"))


def _check_bucket(name: str, endpoint: str | None) -> Iterator[Finding]:
    cause = "this machine's AWS_ENDPOINT_URL is not the cluster's"
    if endpoint == os.environ.get("AWS_ENDPOINT_URL"):
        try:
            if not Location.of(f"s3://{name}").in_bucket()[0].exists():
                yield Finding(f"The bucket {name} does not exist: make it, or correct its name.")
            return
        except (JegalError, StorageError, OSError):
            cause = "this machine cannot reach it"
    yield Finding(f"The bucket {name} was not checked, since {cause}.", False)


def _buckets(*texts: str) -> set[str]:
    return {match[1] for text in texts if (match := re.match(r"(?:--[\w-]+=)?s3://([^/]+)", text))}


def _is_ready(pod: Any) -> bool:
    return any(c.type == "Ready" and c.status == "True" for c in pod.status.conditions or [])


def _find(node: Any, key: str) -> Iterator[Any]:
    """Every value of `key`, at any depth."""
    if isinstance(node, dict):
        yield from [node[key]] if key in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from _find(child, key)
