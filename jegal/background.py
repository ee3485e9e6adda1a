"""Work that goes on beside a command's own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from jegal.errors import JegalError


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` every so often until the block ends. A call that meets an outage is let go."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            with suppress(JegalError, OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
