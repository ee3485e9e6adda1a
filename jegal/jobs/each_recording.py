"""What `speaker`, `sync` and `track` share: listing the recordings, and working on each one."""

from collections.abc import Sequence
from typing import Any, TypeVar

from jegal.errors import JegalError
from jegal.jobs.executor import Executor, Work
from jegal.jobs.isolation import Failure
from jegal.jobs.naming import list_typed, with_given
from jegal.recordings.options import ReadingOptions, with_options
from jegal.recordings.source import Source, main_file
from jegal.storage import Location

Item = TypeVar("Item")


def list_given(
    typed: Sequence[str], reading: ReadingOptions, audio: str | None, **others: Any
) -> list[Source]:
    """The recordings at the `typed` paths, with the fields that the command's options give."""
    listed = with_options(list_typed(typed, None), reading)
    if len(listed) > 1 and audio:
        raise JegalError("--audio goes with one recording; for many, use a manifest")
    return [with_given(source, None, audio, **others) for source in listed]


def is_one_file(sources: Sequence[Source], typed: Sequence[str]) -> bool:
    """Whether one recording was named by itself, and not by a folder or a manifest."""
    return len(sources) == len(typed) == 1 and main_file(sources[0]) == Location.of(typed[0])


def run_each(
    work: Work[Item], sources: Sequence[Source], typed: Sequence[str], outs: Sequence[Location]
) -> tuple[list[tuple[Item, Any]], list[dict[str, str]]]:
    """Each item with its result, in order, and the video and reason of each one that failed.

    There is a source for each item. `outs` are the files that the first item's worker writes.
    """
    reads, writes = list(map(Location.of, typed)), [out.parent for out in outs]
    with Executor(reads, writes, "process" if len(sources) == 1 else None) as executor:
        results = dict(executor.indexed(work))
    done, rejected = [], []
    for index, (item, source) in enumerate(zip(work.items, sources, strict=True)):
        if isinstance(result := results[index], Failure):
            rejected.append({"video": source.name, "reason": result.reason})
        else:
            done.append((item, result))
    if not done:
        several = "no recording could be used. The first: " if len(sources) > 1 else ""
        raise JegalError(several + rejected[0]["reason"])
    return done, rejected
