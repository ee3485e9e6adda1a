"""Keep the speech libraries' remarks about themselves away from the user."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from jegal.privacy import private_environment


@contextmanager
def quietly() -> Iterator[None]:
    """For importing WhisperX and loading its networks."""
    whisperx_log = logging.getLogger("whisperx")
    if not whisperx_log.handlers:  # it would add one that writes to standard output
        whisperx_log.addHandler(logging.NullHandler())
        whisperx_log.propagate = False
    disabled_before = logging.root.manager.disable
    logging.disable(max(disabled_before, logging.WARNING))
    try:
        with (
            private_environment(),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled_before)
