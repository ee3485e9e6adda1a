"""Working through recordings: in this process if that ends sooner, and otherwise on Ray Data."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from jegal.cluster.session import check_shared, is_configured, ray_session
from jegal.errors import JegalError
from jegal.jobs.isolation import Failure, attempt
from jegal.jobs.mapping import map_items
from jegal.recordings.source import Source
from jegal.recordings.speech import given_transcript
from jegal.storage import Location

Item = TypeVar("Item")
_BYTES_PER_SECOND = 20_000  # a low rate, to guess a generous time limit from a file's size
# Of stored motion with timed words. The networks alone get through that as Ray starts.
_SECONDS_WORTH_STARTING_RAY = 7200


class Work(NamedTuple, Generic[Item]):
    items: Sequence[Item]
    seconds: Sequence[float]  # of each item's media
    light: Iterable[bool]  # all true if no video is decoded and no speech model runs


def map_recordings(
    make_worker: Callable[[], Callable[[Item], Any]], work: Work[Item], title: str, origin: Location
) -> Generator[tuple[Item, Any], None, None]:
    """As `map_items`. The items' files lie at `origin`."""
    little = not is_configured() and sum(work.seconds) <= _SECONDS_WORTH_STARTING_RAY
    if len(work.items) > 1 and not (little and all(work.light)):
        with ray_session():
            check_shared(origin, writable=False)
            yield from map_items(make_worker, work.items, title, work.seconds, gpu=True)
    elif work.items:
        worker = make_worker()
        for item in work.items:
            result = attempt(worker, item)
            if isinstance(result, Failure) and result.fatal:
                raise JegalError(result.reason)
            yield item, result


def likely_seconds(source: Source) -> float:
    files = filter(None, (source.video, source.audio, source.keypoints, source.features))
    return 1 + max((file.info().size for file in files), default=0) / _BYTES_PER_SECOND


def is_light(source: Source) -> bool:
    if source.video or not source.audio:
        return not source.video
    try:
        transcript = given_transcript(source)
    except JegalError:  # it is rejected as soon as its turn comes
        return True
    return transcript is not None and transcript.words is not None
