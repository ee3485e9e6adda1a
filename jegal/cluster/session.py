"""Starting or joining Ray, and what the cluster has to offer."""

import faulthandler
import logging
import math
import os
import re
import resource
import signal
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import (
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from pathlib import Path
from typing import IO, NamedTuple

from jegal.cluster.ray_internals import without_train_sigint_handler, without_usage_server
from jegal.errors import JegalError
from jegal.privacy import NO_TELEMETRY, private_environment
from jegal.storage import Location

log = logging.getLogger(__name__)

CPU_NODES, GPU_NODES = "JEGAL_CPU_NODES", "JEGAL_GPU_NODES"
GPU_LABEL = "jegal/gpu"  # "true" on a group of GPU nodes, for an autoscaler to see
MAX_CPUS_PER_WORKER = 8
_ENVIRONMENT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, do not build a second environment
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # a worker's report waits for the next check
    "TOKENIZERS_PARALLELISM": "false",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would treat Ctrl-C as a finished sweep
}
_LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # stay on 127.0.0.1
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a local node is never preempted
    # With no dashboard to show them, these only take time from the work.
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",
}
_PASSED_ON = (
    *NO_TELEMETRY,
    *_ENVIRONMENT,
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
)
_RAY_LOGGERS = ("ray", "ray.data", "ray.train", "ray.tune")
_SECONDS_TO_EXIT = 1


class NodeSize(NamedTuple):
    cpus: int
    gpus: int
    memory: float  # in bytes; infinite where it is not known


class Placement(NamedTuple):
    workers: int
    cpus: float  # for each
    gpu: bool

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def each(self) -> str:
        return "a GPU" if self.gpu else f"{self.cpus:g} CPU(s)"


def is_configured() -> bool:
    """Whether the user points at a cluster of their own, as a submitted job does."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def is_open() -> bool:
    """Whether this process has started or joined Ray. Asking does not import Ray."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def ray_session() -> Iterator[None]:
    """Join `RAY_ADDRESS`, or start Ray on this machine, and leave this process as it was found.

    A session that is already open, whether jegal's or the user's, is used as it is and stays open.
    """
    variables = _ENVIRONMENT | ({} if is_configured() else _LOCAL_ENVIRONMENT)
    with private_environment(variables), _process_restored():
        import ray

        with nullcontext() if ray.is_initialized() else _connected():
            yield


@contextmanager
def _process_restored() -> Iterator[None]:
    """Ray installs signal handlers and hooks, raises the limit on open files, and leaves them."""
    with ExitStack() as undo:
        undo.callback(setattr, sys, "excepthook", sys.excepthook)
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, open_files)
        if not faulthandler.is_enabled():
            undo.callback(faulthandler.disable)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) is not None:  # None: set outside Python
                    undo.callback(signal.signal, number, handler)
        yield


@contextmanager
def _connected() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_ray_settings_restored())
        # The log folder is known only once Ray has started.
        with tempfile.TemporaryFile() as start_up, _output_to(start_up):
            _connect()
            start_up.seek(0)
            start_up_output = start_up.read()
        path = log_folder() / f"jegal-driver-{os.getpid()}.log"
        file = stack.enter_context(path.open("ab", buffering=0))
        file.write(start_up_output)
        stack.enter_context(_output_to(file))
        handler = stack.enter_context(closing(logging.FileHandler(path, delay=True)))
        stack.callback(_disconnect)
        _log_to(handler)
        with without_train_sigint_handler():
            yield


@contextmanager
def _ray_settings_restored() -> Iterator[None]:
    """Undoes what `_connect` and `_log_to` set, for a session that the user starts later."""
    import ray.data
    import ray.train  # like ray.data, it sets up its logger as it is imported

    context = ray.data.DataContext.get_current()
    with ExitStack() as undo:
        for name in ("enable_progress_bars", "print_on_execution_start"):
            undo.callback(setattr, context, name, getattr(context, name))
        for logger in map(logging.getLogger, _RAY_LOGGERS):
            undo.callback(logger.setLevel, logger.level)
            undo.callback(setattr, logger, "handlers", list(logger.handlers))
            undo.callback(setattr, logger, "propagate", logger.propagate)
        yield


def _disconnect() -> None:
    """Shut Ray down, and kill any worker that deadlocks as it exits and so keeps its memory."""
    import psutil
    import ray

    workers: list[psutil.Process] = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            workers += child.children() if child.name() == "raylet" else []
    ray.shutdown()
    for stuck in psutil.wait_procs(workers, _SECONDS_TO_EXIT)[1]:
        with suppress(psutil.NoSuchProcess):
            stuck.kill()


@contextmanager
def _output_to(file: IO[bytes]) -> Iterator[None]:
    """Send Ray's own output to `file`. Its C++ core writes straight to descriptor 2.

    `sys.stderr` still reaches the terminal, for jegal's messages.
    """
    with (
        os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as terminal,
        os.fdopen(os.dup(file.fileno()), "w", buffering=1, errors="backslashreplace") as text,
        redirect_stderr(terminal if sys.stderr is sys.__stderr__ else sys.stderr),
        redirect_stdout(text),
    ):
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)


def _connect() -> None:
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if is_configured():
        address = os.environ["RAY_ADDRESS"]
        if "://" in address:
            raise JegalError(
                f"RAY_ADDRESS={address} is for `ray job submit`: use that with workflows/, or on "
                "a node of the cluster give the head's HOST:6379"
            )
        # A submitted job's environment is its own. Keys are not passed: Ray would display them.
        submitted = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        passed = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        try:
            ray.init(runtime_env=None if submitted else {"env_vars": passed}, **quiet)
        except ConnectionError as error:
            cause = str(error).strip().splitlines()[0][:200]
            raise JegalError(f"cannot join Ray at RAY_ADDRESS={address}: {cause}") from error
        return
    with without_usage_server(), _interrupt_deferred():
        try:
            ray.init("local", include_dashboard=False, **quiet)
        except Exception as error:  # Ray raises a bare one
            if "timed out during startup" not in str(error):
                raise
            raise JegalError(
                "Ray did not start in time, as happens on a very busy machine: try again"
            ) from error


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Ctrl-C waits until Ray has started, as one that is half started leaves its agents running."""
    import ray

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = threading.Event()
    before = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if pressed.is_set() and before != signal.SIG_IGN:
            ray.shutdown()
            raise KeyboardInterrupt


def _log_to(handler: logging.Handler) -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    for logger in map(logging.getLogger, _RAY_LOGGERS):
        logger.handlers, logger.propagate = [handler], False


def log_folder() -> Path:
    import ray

    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name(), "logs")


def planned_nodes() -> list[NodeSize]:
    """The nodes that an autoscaler can add, or else the live ones."""
    return _autoscaler_nodes() or list(_live_nodes().values())


def node_resources(name: str) -> list[int]:
    """How many CPUs or GPUs each of the planned nodes has."""
    return [node.gpus if name == "GPU" else node.cpus for node in planned_nodes()]


def off_gpu_nodes() -> dict[str, str]:
    """A label selector for work that must neither keep a GPU node up nor make one start."""
    return {GPU_LABEL: "!true"} | _avoiding(lambda node: node.gpus > 0)


def off_the_head() -> dict[str, str]:
    """A label selector for the nodes that take work. A head that takes none declares no CPUs."""
    return _avoiding(lambda node: not node.cpus)


def _avoiding(unwanted: Callable[[NodeSize], bool]) -> dict[str, str]:
    ids = [node_id for node_id, node in _live_nodes().items() if unwanted(node)]
    return {"ray.io/node-id": f"!in({','.join(ids)})"} if ids else {}


def _live_nodes() -> dict[str, NodeSize]:
    import ray

    declared = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return {
        node_id: NodeSize(int(has.get("CPU", 0)), int(has.get("GPU", 0)), has.get("memory", 0))
        for node_id, has in declared.items()
    }


def _autoscaler_nodes() -> list[NodeSize]:
    """The nodes that the cluster can grow to. It grows only for work that is already waiting."""
    nodes = []
    for variable in (CPU_NODES, GPU_NODES) if is_configured() else ():
        stated = os.environ.get(variable) or "0x0"
        if not (match := re.fullmatch(r"(\d+)x(\d+)(?:x(\d+))?", stated.strip())):
            raise JegalError(f"{variable} must be NODESxCPUS or NODESxCPUSxGPUS, not {stated!r}")
        count, cpus, gpus = map(int, match.groups("0"))
        nodes += [NodeSize(cpus, gpus, memory=math.inf)] * count
    return nodes


def default_workers(cpus: int, gpus: int, most: int) -> int:
    return max(1, min(most, gpus or min(4, cpus // 2)))


def place_workers(wanted: int | None, most: int) -> Placement:
    """A GPU each where there are GPUs, and as many CPUs each as will fit on the nodes."""
    cpus, gpus = node_resources("CPU"), node_resources("GPU")
    workers = wanted or default_workers(sum(cpus), sum(gpus), most)

    def workers_that_fit(each: float) -> int:
        fitting = [int(count // each) for count in cpus]
        return sum(map(min, fitting, gpus)) if any(gpus) else sum(fitting)

    # If nothing fits, the cluster may yet grow; a machine of our own cannot, so workers share.
    sizes = [*range(MAX_CPUS_PER_WORKER, 0, -1), *([] if is_configured() else [0.5, 0.25, 0.125])]
    each = next((size for size in sizes if workers_that_fit(size) >= workers), None)
    if each is None:
        kind = f"{sum(gpus)} GPUs" if any(gpus) else f"{sum(cpus)} CPUs"
        if not is_configured() or _autoscaler_nodes():
            owner = "job" if is_configured() else "machine"
            raise JegalError(f"training.workers={workers} is too many for this {owner}'s {kind}")
        log.warning("Waiting for the cluster to grow: %s cannot hold %d workers.", kind, workers)
    return Placement(workers, each or 1, any(gpus))


def check_shared(location: Location, writable: bool) -> None:
    """Refuse a local path that another node of the running cluster cannot see."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"]]
    if not location.is_local or len(nodes) == 1:
        return
    # Another node may have a folder of the same name, so look for a file that only we know.
    mark = location / f".{uuid.uuid4().hex}" if writable else location
    if writable:
        mark.write_bytes(b"")
    try:
        exists = ray.remote(num_cpus=0)(lambda path: Path(path).exists())
        for node in nodes:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            if not ray.get(exists.options(scheduling_strategy=there).remote(mark.path)):
                raise JegalError(
                    f"the node {node['NodeManagerAddress']} cannot see {location}: use an s3:// "
                    "address, or a file system that every node mounts"
                )
    finally:
        if writable:
            mark.delete()
