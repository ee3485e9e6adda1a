"""The `jegal` command. Each command imports what it needs when it runs, so help is instant."""

import atexit
import gc
import inspect
import logging
import re
import sys
from collections.abc import Sequence

from jegal.cli.interrupts import interruptible
from jegal.errors import (
    HOW_TO_GET_A_MODEL,
    JegalError,
    StorageError,
    TransientError,
    one_line,
    storage_fault,
)
from jegal.privacy import turn_off_telemetry

# These commands resume after an interruption. The others keep nothing until they finish.
_RESUMING = (
    *("demo", "run", "preprocess", "pretrain", "train", "sweep", "evaluate"),
    *("index", "fetch-benchmark", "fetch-models", "evaluate-new", "convert"),
)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # Ray replaces sys.stderr while it runs


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for a user's mistake, and 3 if trying again may help."""
    arguments = sys.argv[1:] if arguments is None else arguments
    turn_off_telemetry()
    # Avoid full garbage collections during imports and at exit, which slow short commands.
    gc.set_threshold(700, 10, 200)
    atexit.register(gc.freeze)
    log = logging.getLogger("jegal")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    try:
        with interruptible():
            _run(arguments)
    except KeyboardInterrupt:
        resumes = arguments and arguments[0] in _RESUMING
        promise = "; the same command carries on from here" if resumes else ""
        return _end(f"interrupted{promise}", 130)
    except (StorageError, TransientError) as error:
        return _end(str(error), 3)
    except Exception as error:
        if fault := storage_fault(error):
            return _end(f"{fault} ({one_line(error)})", 3)
        if isinstance(error, JegalError | OSError):
            return _end(str(error), 2)
        raise
    return 0


def _run(arguments: Sequence[str]) -> None:
    """The imports are inside, so that a Ctrl-C during them is handled too."""
    from cyclopts import CycloptsError, MissingArgumentError

    from jegal.cli.commands import app

    _reach_buckets(arguments)
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        command = error.target if isinstance(error, MissingArgumentError) else None
        takes_model = command and "model" in inspect.signature(command).parameters
        raise JegalError(f"{error} {HOW_TO_GET_A_MODEL if takes_model else ''}") from error


def _reach_buckets(arguments: Sequence[str]) -> None:
    """Connect to every S3 bucket in the arguments, so that a bad --out fails before the work."""
    if "submit" not in arguments[:1]:  # only the cluster may be able to reach its buckets
        for argument in arguments:
            if match := re.match(r"(?:--[\w-]+=)?(s3://[^/]+)", argument):
                from jegal.storage import Location

                Location.of(match[1]).in_bucket()[0].exists()


def _end(message: str, status: int) -> int:
    print(f"jegal: {' '.join(message.split())}", file=sys.stderr)
    return status
