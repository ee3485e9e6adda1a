"""Ctrl-C ends a command, whatever library it lands in."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

_AGAIN_SECONDS = 0.1


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends in a KeyboardInterrupt, even where a library has made another error of it."""
    pressed = False

    def press(*_: Any) -> NoReturn:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def dropped(unraisable: Any) -> None:
        """Python ignores what is raised in a destructor or a callback, and would go on."""
        if unraisable.exc_type is KeyboardInterrupt:
            again = threading.Timer(_AGAIN_SECONDS, signal.pthread_kill, [thread, signal.SIGINT])
            again.daemon = True
            again.start()
        else:
            report(unraisable)

    thread, report = threading.get_ident(), sys.unraisablehook
    if thread != threading.main_thread().ident or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield  # no Ctrl-C comes to a thread, or to a script's background job
        return
    before, sys.unraisablehook = signal.signal(signal.SIGINT, press), dropped
    try:
        yield
    except Exception as error:
        if pressed:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, before)
        sys.unraisablehook = report
