"""PostgreSQL, S3, MLflow and a Ray head as local processes, which listen on 127.0.0.1 only."""

import argparse
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from jegal.errors import JegalError
from jegal.privacy import NO_TELEMETRY

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PATH = os.pathsep.join([str(BIN), str(ROOT / ".tools/bin"), os.environ["PATH"]])
HOST = "127.0.0.1"
SEAWEED_PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]
_PORTS = ["postgres", "mlflow", "ray", "dashboard", "agent", *SEAWEED_PORTS]
_USUAL_PORTS = {"mlflow": 5000, "dashboard": 8265, "s3.port": 8333}
_START_SECONDS, _STOP_SECONDS = 240, 5


class Service(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    ports: list[int]  # it is up once they all answer


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def answers(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False


def seaweed_command(folder: Path, host: str, ports: dict[str, int]) -> list[str]:
    return [
        *("weed", "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}", "-s3"),
        *(f"-{name}={ports[name]}" for name in SEAWEED_PORTS),
        *("-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.preStopSeconds=0"),
    ]


def ray_home(folder: Path) -> dict[str, str]:
    """A home with this file keeps `ray start` from asking the cloud metadata addresses."""
    folder.mkdir(exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(folder), "XDG_CACHE_HOME": caches}


class Stack:
    """Its folder keeps the data, the secrets and the ports from one start to the next."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (state := self.folder / "state.json").exists():
            lines = subprocess.check_output([ROOT / "infra/secrets.sh"], text=True).split()
            ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
            ports |= {name: port for name, port in _USUAL_PORTS.items() if _is_free(port)}
            secrets = dict(line.split("=") for line in lines)
            _write_private(state, json.dumps({"secrets": secrets, "ports": ports}, indent=2))
        saved = json.loads(state.read_text())
        self.secrets: dict[str, str] = saved["secrets"]
        self.ports: dict[str, int] = saved["ports"]
        self._record = self.folder / "processes.json"

    @property
    def environment(self) -> dict[str, str]:
        """What a job or a user needs."""
        theirs = ("AWS_", "MLFLOW_TRACKING_", "RAY_")
        return {name: value for name, value in self.secrets.items() if name.startswith(theirs)} | {
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "JEGAL_WORKSPACE": "s3://jegal/workspace",
            "MLFLOW_TRACKING_URI": f"http://{HOST}:{self.ports['mlflow']}",
            "RAY_ADDRESS": f"{HOST}:{self.ports['ray']}",
            "RAY_API_SERVER_ADDRESS": f"http://{HOST}:{self.ports['dashboard']}",
            "RAY_AUTH_MODE": "token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # stay on 127.0.0.1
        }

    def services(self, cpus: int) -> dict[str, Service]:
        ports, database = self.ports, f"mlflow@{HOST}:{self.ports['postgres']}/postgres"
        postgres = [
            *_as_a_user("postgres"),
            *("-D", str(self.folder / "postgres"), "-h", HOST, "-p", str(ports["postgres"])),
            "--unix_socket_directories=",
        ]
        mlflow = {
            "MLFLOW_BACKEND_STORE_URI": f"postgresql+psycopg2://{database}",
            "MLFLOW_ARTIFACTS_DESTINATION": "s3://jegal/mlflow",
            "MLFLOW_HOST": HOST,
            "MLFLOW_PORT": str(ports["mlflow"]),
            "MLFLOW_WORKERS": "1",
        }
        ray = [
            *("ray", "start", "--head", "--block", f"--num-cpus={cpus}", f"--port={ports['ray']}"),
            *(f"--node-ip-address={HOST}", f"--dashboard-host={HOST}"),
            f"--dashboard-port={ports['dashboard']}",
            f"--dashboard-agent-listen-port={ports['agent']}",
            # Its sockets need a short path. The usual one would draw other commands to this head.
            f"--temp-dir={self.ray_folder}",
        ]
        seaweed = seaweed_command(self.folder / "s3", HOST, ports)
        return {
            "postgres": Service(postgres, {}, [ports["postgres"]]),
            "s3": Service(seaweed, self.environment, [ports["s3.port"]]),
            "mlflow": Service(
                ["python", "-m", "jegal.registry.server"],
                self.environment | self.secrets | mlflow,
                [ports["mlflow"]],
            ),
            "ray": Service(ray, self.environment, [ports["dashboard"], ports["agent"]]),
        }

    def start(self, services: dict[str, Service]) -> None:
        for program in ("initdb", "postgres", "weed"):
            if not shutil.which(program, path=PATH):
                raise JegalError(f"{program} is missing: run `make tools`, or put it on the PATH")
        if self._running():
            raise JegalError("the stack is running: `make stack-down` stops it")
        if taken := [port for port in self.ports.values() if not _is_free(port)]:
            raise JegalError(
                f"port {taken[0]} is in use: free it, or edit {self.folder}/state.json"
            )
        self._prepare()
        try:
            for wave in (("postgres", "s3"), ("mlflow", "ray")):
                started = {name: self._launch(name, services[name]) for name in wave}
                for name, process in started.items():
                    self._wait(name, process, services[name].ports)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Ends the recorded processes, and all that they started."""
        for process in reversed(self._running()):
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                process.terminate()
                deadline = time.monotonic() + _STOP_SECONDS
                while _alive(process) and time.monotonic() < deadline:
                    time.sleep(0.1)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        self._record.unlink(missing_ok=True)
        shutil.rmtree(self.ray_folder, ignore_errors=True)

    @property
    def ray_folder(self) -> Path:
        return Path(tempfile.gettempdir(), f"jegal-ray-{self.ports['ray']}")

    def _prepare(self) -> None:
        exports = (f"export {k}={shlex.quote(v)}\n" for k, v in self.environment.items())
        _write_private(self.folder / "env", "".join(exports))
        (self.folder / "s3").mkdir(exist_ok=True)
        if not (data := self.folder / "postgres").exists():
            with tempfile.NamedTemporaryFile("w", dir=self.folder) as password:
                print(self.secrets["PGPASSWORD"], file=password, flush=True)
                options = ["-Umlflow", "-EUTF8", "-Ascram-sha-256", f"--pwfile={password.name}"]
                command = [*_as_a_user("initdb"), *options, "--no-locale", str(data)]
                subprocess.run(command, env={"PATH": PATH}, check=True, stdout=subprocess.DEVNULL)

    def _launch(self, name: str, service: Service) -> psutil.Popen:
        # The user's own cloud settings must not lead these servers elsewhere.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "MLFLOW_"))}
        inherited |= {k: os.environ.get(k, v) for k, v in NO_TELEMETRY.items()}
        local = ray_home(self.folder / "home") | {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"}
        with (self.folder / f"{name}.log").open("ab") as log:
            process = psutil.Popen(
                service.command,
                env=inherited | local | service.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        known = [(each.pid, each.create_time()) for each in (*self._running(), process)]
        self._record.write_text(json.dumps(known))
        return process

    def _wait(self, name: str, process: psutil.Popen, ports: list[int]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not all(answers(HOST, port) for port in ports):
            if process.poll() is not None or time.monotonic() > deadline:
                raise JegalError(f"{name} did not start: see {self.folder}/{name}.log")
            time.sleep(0.2)

    def _running(self) -> list[psutil.Process]:
        """An id may since have gone to another process, which its start time tells apart."""
        found = []
        for pid, started in json.loads(self._record.read_text()) if self._record.exists() else []:
            with suppress(psutil.NoSuchProcess):
                if abs((process := psutil.Process(pid)).create_time() - started) < 2:
                    found.append(process)
        return list(filter(_alive, found))


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def _as_a_user(program: str) -> list[str]:
    """PostgreSQL refuses to run as root."""
    return ["unshare", "--map-user=1000", program] if os.geteuid() == 0 else [program]


def _write_private(file: Path, text: str) -> None:
    file.touch(mode=0o600)
    file.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--folder", type=Path, default=Path("jegal-stack"))
    parser.add_argument("--cpus", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    stack = Stack(options.folder)
    if options.action == "down":
        stack.stop()
        return
    try:
        stack.start(stack.services(options.cpus))
    except JegalError as error:
        parser.exit(2, f"stack: {error}\n")
    known = stack.environment
    print(f"MLflow: {known['MLFLOW_TRACKING_URI']}\nRay:    {known['RAY_API_SERVER_ADDRESS']}")
    print(f"S3:     {known['AWS_ENDPOINT_URL']}, with the bucket jegal")
    print(f"For their logins, and to use them: . {shlex.quote(str(options.folder / 'env'))}")


if __name__ == "__main__":
    main()
