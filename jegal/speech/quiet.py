"""Keep the speech libraries from printing, and from changing the process that calls them."""

import io
import logging
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from jegal.privacy import private_environment

# On import, SpeechBrain would change these settings of torch for every network in the process.
_IMPORT_ENVIRONMENT = {
    "SB_DISABLE_QUIRKS": "allow_tf32,disable_jit_profiling,disable_cudnn_benchmarking"
}


@contextmanager
def quietly() -> Iterator[None]:
    """For calls into WhisperX. Do not yield to a caller inside it."""
    whisperx_log, handler = logging.getLogger("whisperx"), logging.NullHandler()
    whisperx_log.addHandler(handler)  # without any, it adds one that writes to standard output
    disabled_before = logging.root.manager.disable
    logging.disable(max(disabled_before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_before)
        whisperx_log.removeHandler(handler)


@contextmanager
def loading_quietly() -> Iterator[None]:
    """For importing WhisperX and loading its networks, which set some global state as well."""
    format_warning, state = warnings.formatwarning, random.getstate()
    try:
        with private_environment(_IMPORT_ENVIRONMENT), quietly():
            yield
    finally:
        warnings.formatwarning = format_warning
        random.setstate(state)


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """Also keeps torch's random state, which wav2vec2 draws from even when it is not training."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)
