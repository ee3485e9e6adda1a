"""Starting or joining Ray, and leaving the process as it was found."""

import faulthandler
import logging
import os
import resource
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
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
from typing import IO

from jegal.cluster.ray_internals import without_train_sigint_handler, without_usage_server
from jegal.errors import JegalError
from jegal.privacy import NO_TELEMETRY, private_environment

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
