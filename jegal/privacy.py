"""Recordings of people are private, so no dependency may report on their use.

The libraries are told so through environment variables. A command sets them for its own process.
In a user's Python process they are set only while jegal imports or calls such a library:
`huggingface_hub` and ONNX Runtime read theirs as they are imported, Ray as it starts, and MLflow
both as it is imported and at each call.
"""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYANNOTE_METRICS_ENABLED": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
}

_lock, _undo, _open_blocks = threading.RLock(), ExitStack(), 0
_silenced: set[str] = set()


def turn_off_telemetry() -> None:
    """For the rest of a process that is jegal's own. A variable that the user has set stands."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


@contextmanager
def private_environment(
    defaults: Mapping[str, str] | None = None, silenced: Iterable[str] = ()
) -> Iterator[None]:
    """Within the block, telemetry is off, `defaults` are set and the `silenced` loggers are quiet.

    Afterwards the environment is as it was, even where a library has changed it. Blocks may nest
    or overlap in threads, so the last one to end puts everything back.
    """
    global _open_blocks
    with _lock:
        if not _open_blocks:
            _undo.callback(_restore, dict(os.environ))
            _undo.callback(_silenced.clear)
        _open_blocks += 1
        turn_off_telemetry()
        for name, value in (defaults or {}).items():
            os.environ.setdefault(name, value)
        for name in set(silenced) - _silenced:
            logger = logging.getLogger(name)
            _undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
            _silenced.add(name)
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _undo.close()


def _restore(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before.items() - os.environ.items())
