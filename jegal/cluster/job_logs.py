"""Printing a Kubernetes job's log and status until it ends."""

import logging
import math
import sys
import time
from typing import Any

from jegal.cluster.job_status import Status, job_status, obstacles
from jegal.cluster.kube import Namespace, Unreachable
from jegal.cluster.manifests import Manifest
from jegal.errors import JegalError

log = logging.getLogger(__name__)

_POLL_SECONDS = 2  # for pods and logs; a change to the job itself ends the wait at once
_OPERATOR_SECONDS = 20
_OUTAGE_SECONDS = 900
_LOG_OVERLAP_SECONDS = 60


def follow(namespace: Namespace, job: Manifest) -> Status:
    """Returns the final status. Each poll reads the whole state, so no change is missed."""
    report, lost_at = _StatusReporter(namespace, job), None
    while True:
        try:
            latest = namespace.get(job["kind"], job["metadata"]["name"])
            if latest is None or latest["metadata"]["uid"] != job["metadata"]["uid"]:
                return Status("Cancelled", 1)
            if (status := report(latest)).exit_status is not None:
                return status
            lost_at, began = None, time.monotonic()
            namespace.wait_for_change(latest, _POLL_SECONDS)
            time.sleep(max(0, began + 0.5 - time.monotonic()))  # an expired watch ends at once
        except Unreachable:
            if lost_at is None:
                log.warning("Lost touch with Kubernetes. The job goes on; trying again.")
                lost_at = time.monotonic()
            if time.monotonic() - lost_at > _OUTAGE_SECONDS:
                raise
            time.sleep(_POLL_SECONDS)


class _StatusReporter:
    def __init__(self, namespace: Namespace, job: Manifest) -> None:
        self._namespace, self._name = namespace, job["metadata"]["name"]
        self._began, self._phase = time.monotonic(), ""
        self._warned: set[str] = set()
        self._logs: dict[str, _Log] = {}

    def __call__(self, job: Manifest) -> Status:
        # A RayJob's log is that of its submitter, a Job of the same name.
        pods = self._namespace.pods(f"batch.kubernetes.io/job-name={self._name}")
        status = job_status(job, pods)
        if status.phase != self._phase and status.exit_status is None:
            log.info("%s: %s", self._name, ". ".join(filter(None, [status.phase, status.cause])))
            self._phase = status.phase
        for pod in pods:
            if pod.status.phase in ("Running", "Succeeded", "Failed"):
                self._print_log(pod)
        if status.exit_status is None:
            self._look_for_obstacles(job, status, pods)
        return status

    def _print_log(self, pod: Any) -> None:
        try:
            self._logs.setdefault(pod.metadata.uid, _Log()).print_new(self._namespace, pod)
        except JegalError:  # as when its node is gone; the job's result must still be reported
            self._warn_once(f"The log of {pod.metadata.name} cannot be read now.")

    def _look_for_obstacles(self, job: Manifest, status: Status, pods: list[Any]) -> None:
        if status.phase == "New" and time.monotonic() - self._began > _OPERATOR_SECONDS:
            self._warn_once(
                "No operator has taken the job: check that KubeRay is running, and that it "
                f"watches the namespace {self._namespace.name}."
            )
        cluster = job.get("status", {}).get("rayClusterName")
        for pod in pods + (self._namespace.pods(f"ray.io/cluster={cluster}") if cluster else []):
            for line in obstacles(pod):
                self._warn_once(line)
        # A pod that a quota or a policy refuses never exists, so only an event shows it.
        for event in self._namespace.warnings():
            about = event.involved_object
            ours = about.uid == job["metadata"]["uid"] or (cluster and about.name == cluster)
            if ours and (cause := (event.message or "").partition("is forbidden: ")[2]):
                self._warn_once(f"A pod was refused ({cause}): ask for less, or ask the platform.")

    def _warn_once(self, line: str) -> None:
        if line not in self._warned:
            self._warned.add(line)
            log.warning(line)


class _Log:
    """One pod's log. Reads overlap, and timestamps show which lines are new."""

    def __init__(self) -> None:
        self._read_at: float | None = None
        self._last = ("", 0)  # a time, and how many lines had it
        self._complete = False

    def print_new(self, namespace: Namespace, pod: Any) -> None:
        if self._complete:
            return
        now, ended = time.time(), pod.status.phase != "Running"
        since = math.ceil(now - self._read_at) + _LOG_OVERLAP_SECONDS if self._read_at else None
        *lines, unfinished = namespace.log(pod, since).split("\n")
        place = ("", 0)
        for line in lines + ([unfinished] if ended and unfinished else []):
            stamp, _, text = line.partition(" ")
            # Standard output and error are timestamped separately, so times can go backwards.
            place = (stamp, 1) if stamp > place[0] else (place[0], place[1] + 1)
            if place > self._last:
                print(text)
                self._last = place
        sys.stdout.flush()
        self._read_at, self._complete = now, ended
