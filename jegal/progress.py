"""Progress of a long step: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)

T = TypeVar("T")

_SHARE = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed} so far, {remaining} left"
_COUNT = "{desc}: {n:,} in {elapsed}"
_COUNTED_AT_ONCE = 100


def progress_bar(title: str, total: float | None) -> tqdm:
    """Without a total, it counts. A short step shows nothing."""
    interactive = sys.stderr.isatty()
    return tqdm(
        file=sys.stderr if interactive else _Lines(),
        leave=interactive,
        delay=1 if interactive else 30,
        miniters=0,
        desc=title,
        total=total,
        bar_format=_SHARE if total else _COUNT,
        mininterval=0.2 if interactive else 30,
        smoothing=0,
    )


def counted(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """`items` with their progress shown, for very many that each take microseconds."""
    with progress_bar(title, total) as bar:
        number = 0
        for number, item in enumerate(items, 1):
            yield item
            if not number % _COUNTED_AT_ONCE:
                bar.update(_COUNTED_AT_ONCE)
        bar.update(number % _COUNTED_AT_ONCE)


class _Lines:
    """In a log file, a bar that redraws itself would be one endless line."""

    def write(self, text: str) -> None:
        if text.strip():
            log.info(text.strip())
