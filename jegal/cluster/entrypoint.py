"""A RayJob's entrypoint: `python -m jegal.cluster.entrypoint jegal train ...`.

KubeRay retries every job that fails, whatever its exit status, but never one that was stopped.
A new cluster would only repeat a user's mistake, so after one the job stops itself.
"""

import json
import os
import subprocess
import sys
import time

MISTAKE = 2  # the exit status
_SECONDS_TO_BE_STOPPED = 120


def main(command: list[str]) -> int:
    status = subprocess.call(command)
    if status == MISTAKE:
        from ray.job_submission import JobSubmissionClient

        job = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"]
        JobSubmissionClient().stop_job(job)
        time.sleep(_SECONDS_TO_BE_STOPPED)  # an exit before Ray's signal would count as a failure
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
