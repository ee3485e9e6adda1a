"""Work that goes on beside a command's own."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from jegal.errors import JegalError, StorageError

T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` every so often until the block ends. A call that meets an outage is let go."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            with suppress(JegalError, StorageError, OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def concurrently(function: Callable[[T], R], items: Sequence[T], threads: int = 32) -> list[R]:
    """`function` of each item, in order, for work that waits on requests. The first error ends it.

    Unlike a ThreadPoolExecutor's, these threads do not hold up Ctrl-C while they retry.
    """
    if len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    numbers = iter(range(len(items)))

    def work() -> None:
        try:
            while not errors and (number := next(numbers, None)) is not None:
                results[number] = function(items[number])
        except BaseException as error:
            errors.append(error)

    pool = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for thread in pool:
            thread.start()
        for thread in pool:
            thread.join()
    except BaseException as error:
        errors.append(error)
        raise
    if errors:
        raise errors[0]
    return results
