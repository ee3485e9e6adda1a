"""What a RayJob's or a Job's status means, and why its pods have not started."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jegal.cluster.entrypoint import MISTAKE
from jegal.cluster.manifests import Manifest

_ADVICE = {
    "ErrImagePull": "push the image and name it in the overlay, or give --image",
    "ImagePullBackOff": "push the image and name it in the overlay, or give --image",
    "InvalidImageName": "give --image as REGISTRY/NAME:TAG",
    "CreateContainerConfigError": "apply an overlay from k8s/, and run k8s/secrets.sh",
}
_RAY_ENDINGS = ("Complete", "Failed", "ValidationFailed")


class Status(NamedTuple):
    phase: str
    exit_status: int | None = None  # once it has ended
    cause: str = ""


def job_status(job: Manifest, pods: list[Any]) -> Status:
    status = job.get("status", {})
    return _of_ray_job(status) if job["kind"] == "RayJob" else _of_plain_job(status, pods)


def _of_ray_job(status: Manifest) -> Status:
    """Uses the job status that Ray reports, since the submitter pod always exits 0."""
    phase, message = status.get("jobDeploymentStatus") or "New", status.get("message", "")
    # The message ends with the tail of the log, which has already been printed.
    cause = message.partition(", last available logs")[0].partition("\n")[0]
    if phase not in _RAY_ENDINGS:
        return Status(phase, cause=cause if phase == "Retrying" else "")
    if status.get("jobStatus") == "SUCCEEDED":
        return Status("Succeeded", 0)
    if (phase, status.get("jobStatus")) == ("Complete", "STOPPED"):  # see entrypoint.py
        return Status("Stopped", MISTAKE, "It is not tried again: correct what its log says")
    code = re.search(r"exit code (-?\d+)", cause)
    number = int(code[1]) if code else 1
    cause = ": ".join(filter(None, [status.get("reason") or status.get("jobStatus"), cause]))
    return Status("Failed", number if number > 0 else 128 - number, cause)


def _of_plain_job(status: Manifest, pods: list[Any]) -> Status:
    conditions = {c["type"]: c for c in status.get("conditions", []) if c["status"] == "True"}
    if "Complete" in conditions:
        return Status("Succeeded", 0)
    if "Failed" not in conditions:
        return Status("Running" if status.get("ready") else "Pending")
    cause = ": ".join(filter(None, map(conditions["Failed"].get, ("reason", "message"))))
    containers = (pods[-1].status.container_statuses or []) if pods else []
    if not (ended := containers and containers[0].state.terminated):
        return Status("Failed", 1, cause)
    if ended.reason == "OOMKilled":
        cause = "it ran out of memory, so give a larger --memory"
    return Status("Failed", ended.exit_code or 1, cause)


def obstacles(pod: Any) -> Iterator[str]:
    """Why the pod cannot start, and what to do. No pod is named, so duplicates can be merged."""
    for condition in pod.status.conditions or []:
        if condition.reason == "Unschedulable":
            yield (
                f"A pod fits no node ({(condition.message or '').split(' preemption:')[0]}) "
                "Wait for the cluster to grow, or cancel and ask for less with --cpus, --gpus or "
                "--memory."
            )
    status = pod.status
    for container in (status.init_container_statuses or []) + (status.container_statuses or []):
        if (waiting := container.state.waiting) and waiting.reason in _ADVICE:
            yield f"A pod cannot start ({waiting.message}): {_ADVICE[waiting.reason]}."
