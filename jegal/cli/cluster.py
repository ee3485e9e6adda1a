"""Running commands on Kubernetes."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from jegal.cli.options import Json, Workspace, print_json, show
from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.cluster.kube import Namespace
    from jegal.cluster.manifests import Manifest

log = logging.getLogger(__name__)

_ON_A_RAY_CLUSTER = ("preprocess", "pretrain", "train", "sweep", "run")
_Positive = Parameter(validator=validators.Number(gt=0, lt=100_000))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class JobOptions:
    cpus: Annotated[int | None, _Positive] = None
    """The most CPUs for work that needs no GPU. By default, as in the overlay."""
    gpus: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=100_000))] = None
    """The most GPUs. By default, as in the overlay for a RayJob, and none for a Job."""
    gpus_per_pod: Annotated[int | None, _Positive] = None
    """GPUs for each pod of a RayJob, best all of a node's. Its CPUs and memory grow with them."""
    memory: Annotated[int | None, _Positive] = None
    """GiB for each pod that does the work."""
    hours: Annotated[float | None, _Positive] = None
    """The deadline. By default, a week for a RayJob and 12 hours for a Job."""
    kind: Literal["rayjob", "job"] | None = None
    """A Ray cluster of its own, or one pod. By default, a cluster to preprocess or train."""
    image: str | None = None
    """In place of the overlay's image."""


def submit(
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    options: JobOptions = JobOptions(),
    namespace: str = "jegal",
    context: str | None = None,
    dry_run: bool = False,
    detach: bool = False,
    check: Annotated[bool, Parameter(negative="--no-check")] = True,
    list_jobs: Annotated[bool, Parameter(name="--list")] = False,
    follow: str | None = None,
    cancel: str | None = None,
) -> None:
    """Run a command on Kubernetes, print its log, and exit with its result.

    Parameters
    ----------
    command
        Any other command with its arguments, as in: train s3://jegal/corpus --preset small.
    namespace
        Where an overlay from k8s/ was applied.
    context
        A context of your kubeconfig, in place of the current one.
    dry_run
        Print the job's YAML, and start nothing.
    detach
        Print the job's name, and do not wait.
    check
        First look for what would keep the job from starting.
    list_jobs
        List the jobs.
    follow
        The name of a job to follow again.
    cancel
        The name of a job to stop and remove.
    """
    if sum(map(bool, (command, list_jobs, follow, cancel))) != 1:
        raise JegalError("give one of: a command, --list, --follow NAME or --cancel NAME")
    if dry_run and not command:
        raise JegalError("--dry-run goes with a command")
    if command:
        _check(command)
    if dry_run:
        _print_manifest(command, options, namespace, context)
        return
    from jegal.cluster.kube import SHARED_NAME, Namespace

    place = Namespace(namespace, context)
    if list_jobs:
        _show_jobs(place)
    elif cancel:
        place.delete(place.find_job(cancel))
        log.info("Removed %s. What it had saved is kept.", cancel)
    elif follow:
        _follow(place, place.find_job(follow))
    else:
        job = _manifest(command, options, place.get("RayCluster", SHARED_NAME))
        if check:
            _check_cluster(place, job, command)
        job = place.create(job)
        print(job["metadata"]["name"]) if detach else _follow(place, job)


def _check(command: tuple[str, ...]) -> None:
    """A mistake shows here, and not minutes later in a new cluster."""
    from jegal.cli.commands import app

    if command[0] == "submit" or command[0].startswith("-"):
        raise JegalError(f"{command[0]} is no command for a job: see `jegal submit --help`")
    given = app.parse_args(command, print_error=False, exit_on_error=False)[1].arguments
    choices, init = given.get("choices"), getattr(given.get("options"), "init", None)
    if choices and not (choices.config or init):  # whose settings only the cluster can read
        choices.resolve()
    for argument in command[1:]:
        if os.path.lexists(argument):
            log.warning("If %s means a file on this machine, the job cannot see it.", argument)


def _check_cluster(place: "Namespace", job: "Manifest", command: tuple[str, ...]) -> None:
    from jegal.cluster.preflight import preflight

    findings = preflight(place, job, command)
    for finding in sorted(findings, key=lambda finding: finding.is_fatal):
        log.warning("%s %s", "Problem:" if finding.is_fatal else "Note:", finding.text)
    if count := sum(finding.is_fatal for finding in findings):
        raise JegalError(
            f"the job could not start: correct the {count} problem(s) above, or give --no-check"
        )


def _manifest(
    command: tuple[str, ...], options: JobOptions, cluster: "Manifest | None"
) -> "Manifest":
    from jegal.cluster.manifests import Size, job_manifest, template

    if cluster is None:
        log.warning("Found no RayCluster jegal, so the image and sizes are k8s/base's.")
    on_ray = options.kind == "rayjob" if options.kind else command[0] in _ON_A_RAY_CLUSTER
    size = Size(
        cpus=options.cpus,
        gpus=options.gpus,
        gpus_per_pod=options.gpus_per_pod,
        memory_gib=options.memory,
        hours=options.hours,
    )
    kind = "RayJob" if on_ray else "Job"
    return job_manifest(command, kind, cluster or template("ray-cluster"), size, options.image)


def _print_manifest(
    command: tuple[str, ...], options: JobOptions, namespace: str, context: str | None
) -> None:
    import yaml

    from jegal.cluster.kube import SHARED_NAME, Namespace

    try:
        cluster = Namespace(namespace, context).get("RayCluster", SHARED_NAME)
    except JegalError as error:  # a dry run needs no cluster
        log.warning("%s", error)
        cluster = None
    job = _manifest(command, options, cluster)
    job["metadata"]["namespace"] = namespace
    print(yaml.safe_dump(job, sort_keys=False), end="")


def _follow(place: "Namespace", job: "Manifest") -> None:
    from jegal.cluster.job_logs import follow

    name = job["metadata"]["name"]
    try:
        status = follow(place, job)
    except KeyboardInterrupt:
        log.warning("%s goes on. Give `jegal submit` --follow or --cancel with that name.", name)
        raise SystemExit(130) from None
    with suppress(JegalError, KeyError):  # the job's result must still be reported
        log.info("Its full logs are in %s/logs/%s*", place.settings()["JEGAL_WORKSPACE"], name)
    log.info("%s: %s", name, ". ".join(filter(None, [status.phase, status.cause])))
    if status.exit_status:
        raise SystemExit(status.exit_status)


def _show_jobs(place: "Namespace") -> None:
    from rich.table import Table

    from jegal.cluster.job_status import job_status

    table = Table("Name", "Kind", "Status", "Submitted", box=None, pad_edge=False)
    for job in place.jobs():
        about = job["metadata"]
        table.add_row(
            about["name"], job["kind"], job_status(job, []).phase, about["creationTimestamp"]
        )
    show(table)


def evaluate_new(*, workspace: Workspace = None, json: Json = False) -> None:
    """Score each registered version that has no test scores yet, on the corpus of its run."""
    from jegal.jobs.evaluate_new import evaluate_new
    from jegal.workspace import workspace_at

    scored, failed = evaluate_new(workspace_at(workspace))
    if json:
        print_json({"scored": scored, "failed": failed})
    log.info("Scored %d version(s).", len(scored))
    if failed:
        raise JegalError(
            f"could not score {', '.join(failed)}. To leave a version out, tag it test_skipped"
        )
