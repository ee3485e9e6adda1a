"""A service that is away at the start ends a command at once. Work under way waits for it."""

import os

FIRST_CONTACT_SECONDS = 5
WORKER = "JEGAL_WORKER"  # set in the executor's child processes
KUBERNETES_JOB = "JEGAL_JOB"  # set in a job's pods, to its name


def is_under_way() -> bool:
    """Whether this is a worker, Ray's or the executor's, which may well start during an outage."""
    # A job on Kubernetes may be the retry after a lost node, which held a server too.
    if WORKER in os.environ or KUBERNETES_JOB in os.environ:
        return True
    # A submitted job's driver is a worker's child too, and alone has the second variable.
    return "RAY_RAYLET_PID" in os.environ and "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ
