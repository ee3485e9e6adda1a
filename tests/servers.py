"""Real servers for the tests. Each is ended by its process id."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.small import ROOT

BIN = Path(sys.executable).parent
BUCKET = "jegal"


def need(available, what):
    if not available:
        reason = f"needs {what}"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return result


def answers(host, port):
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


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

    weed = shutil.which("weed", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    need(weed, "SeaweedFS: micromamba create -p ./.tools -c conda-forge seaweedfs")
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}", "-s3"),
        *(f"-{name}={port}" for name, port in ports.items()),
        *("-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=100"),
    ]
    with running(command, folder / "weed.log", cwd=folder):
        wait_for(lambda: answers(host, ports["s3.port"]), "S3")
        endpoint = f"http://{host}:{ports['s3.port']}"
        boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket=BUCKET)
        yield endpoint


def ray_environment(home):
    """A scratch home keeps `ray start` from asking the cloud metadata addresses."""
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return os.environ | {
        "HOME": str(home),
        "XDG_CACHE_HOME": caches,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "a-token-for-the-tests",
    }
