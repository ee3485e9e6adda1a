"""Real servers for the tests. Each is ended by its process id."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from infra.stack import BIN as BIN
from infra.stack import PATH, SEAWEED_PORTS, answers, free_ports, ray_home, seaweed_command

BUCKET = "jegal"


def need(available, what):
    if not available:
        reason = f"needs {what}"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


def tool(name):
    found = shutil.which(name, path=PATH)
    need(found, f"{name}, which `make tools` installs")
    return found


def wait_for(condition, what, seconds=240, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
    return result


def kill_tree(process):
    """SIGKILL a process that the test started, and all that it started."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        family = [root, *root.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(command, log, **options):
    with Path(log).open("ab") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process)


@contextmanager
def seaweed(folder, host="127.0.0.1"):
    """An S3 server with one bucket; yields its endpoint."""
    import boto3

    ports = dict(zip(SEAWEED_PORTS, free_ports(len(SEAWEED_PORTS)), strict=True))
    program, *options = seaweed_command(folder, host, ports)
    command = [tool(program), *options]
    with running(command, folder / "weed.log", cwd=folder):
        wait_for(lambda: answers(host, ports["s3.port"]), "S3")
        endpoint = f"http://{host}:{ports['s3.port']}"
        boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket=BUCKET)
        yield endpoint


def ray_environment(home):
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a-token-for-the-tests"}
    return os.environ | ray_home(home) | {"PATH": PATH} | token
