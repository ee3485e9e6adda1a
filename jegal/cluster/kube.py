"""One Kubernetes namespace, with the calls that `jegal submit` needs and one-line errors."""

import json
import os
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from jegal.cluster.manifests import JOB_LABEL, Manifest
from jegal.errors import JegalError

SHARED_NAME = "jegal"  # of the overlay's RayCluster and its ConfigMap
_RESOURCES = {
    "RayJob": ("ray.io", "rayjobs"),
    "Job": ("batch", "jobs"),
    "RayCluster": ("ray.io", "rayclusters"),
}
_JOB_KINDS = ("RayJob", "Job")
_TIMEOUT_SECONDS = (5, 30)  # to connect, and to read


class Unreachable(JegalError):
    """The API server did not answer. Trying again may succeed."""


class NotFound(JegalError):
    pass


class Forbidden(JegalError):
    pass


class Namespace:
    def __init__(self, name: str, context: str | None = None) -> None:
        self.name = name
        settings = client.Configuration(retries=False)
        file = os.environ.get("KUBECONFIG") or None
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not (file or context):
                config.load_incluster_config(settings)
            else:
                config.load_kube_config(file, context, settings)
        except (config.ConfigException, yaml.YAMLError, TypeError, UnicodeError) as error:
            # The other messages could quote the file, which holds keys.
            explained = isinstance(error, config.ConfigException)
            cause = error if explained else "It is not YAML of a kubeconfig's form, in UTF-8"
            raise JegalError(f"no cluster is configured: set KUBECONFIG. {cause}") from error
        self._host, api = settings.host, client.ApiClient(settings)
        self._objects, self._core = client.CustomObjectsApi(api), client.CoreV1Api(api)
        self._storage, self._as_manifest = client.StorageV1Api(api), api.sanitize_for_serialization

    def create(self, job: Manifest) -> Manifest:
        create = self._objects.create_namespaced_custom_object
        return self._call(create, *self._path(job["kind"]), job, field_validation="Strict")

    def get(self, kind: str, name: str) -> Manifest | None:
        with suppress(NotFound):
            return self._call(self._objects.get_namespaced_custom_object, *self._path(kind), name)
        return None

    def check_kind(self, kind: str) -> None:
        """Raises NotFound if the cluster lacks its schema."""
        self._call(self._objects.list_namespaced_custom_object, *self._path(kind), limit=1)

    def read(self, kind: str, name: str) -> Manifest | None:
        """One of Kubernetes' own objects. `kind` is as the client spells it: `config_map`."""
        with suppress(NotFound):
            read = getattr(self._core, f"read_namespaced_{kind}")
            return self._as_manifest(self._call(read, name, self.name))
        return None

    def read_all(self, kind: str) -> list[Manifest]:
        everywhere = {
            "node": self._core.list_node,
            "storage_class": self._storage.list_storage_class,
        }
        if kind in everywhere:
            return self._as_manifest(self._call(everywhere[kind]).items)
        listing = getattr(self._core, f"list_namespaced_{kind}")
        return self._as_manifest(self._call(listing, self.name).items)

    def settings(self) -> dict[str, str]:
        """The environment that the overlay gives every pod."""
        return (self.read("config_map", SHARED_NAME) or {}).get("data", {})

    def find_job(self, name: str) -> Manifest:
        for job in self.jobs():
            if job["metadata"]["name"] == name:
                return job
        raise JegalError(f"{self.name} has no job named {name!r}: see `jegal submit --list`")

    def jobs(self) -> list[Manifest]:
        """The oldest first. A RayJob's submitter, a Job of the same name, is left out."""
        found: dict[str, Manifest] = {}
        for kind in _JOB_KINDS:
            with suppress(NotFound):  # plain Jobs need no operator
                listing = self._objects.list_namespaced_custom_object
                listed = self._call(listing, *self._path(kind), label_selector=JOB_LABEL)
                for item in listed["items"]:
                    found.setdefault(item["metadata"]["name"], item | {"kind": kind})
        return sorted(found.values(), key=lambda job: job["metadata"]["creationTimestamp"])

    def delete(self, job: Manifest) -> None:
        delete, name = self._objects.delete_namespaced_custom_object, job["metadata"]["name"]
        # By default, a Job's pods would run on without it.
        self._call(delete, *self._path(job["kind"]), name, propagation_policy="Background")

    def wait_for_change(self, job: Manifest, seconds: int) -> None:
        """Returns early if the watch drops or has expired: the caller reads the job afresh."""
        about = job["metadata"]

        def watch(**options: Any) -> None:
            events: Any = self._objects.list_namespaced_custom_object(
                *self._path(job["kind"]),
                field_selector=f"metadata.name={about['name']}",
                resource_version=about["resourceVersion"],
                watch=True,
                timeout_seconds=seconds,
                _preload_content=False,
                **options,
            )
            with closing(events):
                events.readline()

        self._call(watch)

    def pods(self, selector: str) -> list[Any]:
        """The oldest first."""
        pods = self._call(self._core.list_namespaced_pod, self.name, label_selector=selector).items
        return sorted(pods, key=lambda pod: pod.metadata.creation_timestamp)

    def warnings(self) -> list[Any]:
        events = self._core.list_namespaced_event
        return list(self._call(events, self.name, field_selector="type=Warning").items)

    def log(self, pod: Any, last_seconds: int | None) -> str:
        """Each line begins with its time."""

        def read(**options: Any) -> bytes:
            response: Any = self._core.read_namespaced_pod_log(
                pod.metadata.name,
                self.name,
                container=pod.spec.containers[0].name,
                timestamps=True,
                since_seconds=last_seconds,
                _preload_content=False,
                **options,
            )
            if response.status != 200:
                raise client.ApiException(http_resp=response)
            return bytes(response.data)

        return str(self._call(read).decode(errors="replace"))

    def _path(self, kind: str) -> tuple[str, str, str, str]:
        group, plural = _RESOURCES[kind]
        return group, "v1", self.name, plural

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, _request_timeout=_TIMEOUT_SECONDS, **options)
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(type(error).__name__) from error
        except client.ApiException as error:
            raise self._explain(error) from error

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f"Kubernetes at {self._host} does not answer ({cause}): try `kubectl version`"
        )

    def _explain(self, error: client.ApiException) -> JegalError:
        try:
            said = json.loads(error.body or "")["message"]
        except (ValueError, KeyError):
            said = str(error.reason).strip()
        if not error.status or error.status == 429 or error.status >= 500:
            return self._unreachable(said)
        if error.status == 401:
            return JegalError("Kubernetes does not accept your login: renew it, as for kubectl")
        if error.status == 404 and said.startswith("namespaces"):
            return NotFound(f"{said}: give --namespace, or apply an overlay from k8s/")
        if error.status == 404:
            return NotFound(
                "this cluster has no RayJobs: install the KubeRay operator, or give --kind job"
            )
        if error.status == 403 and " cannot " in said:
            return Forbidden(f"{said}: check --namespace, or ask for the role jegal-submitter")
        return JegalError(f"Kubernetes refused: {said}. Change the request, or ask the platform")
