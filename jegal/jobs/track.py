"""`jegal track`: list the recordings, process each one and write the outputs."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from jegal.errors import JegalError
from jegal.jobs.each_recording import list_given, run_each
from jegal.jobs.executor import Work
from jegal.jobs.naming import by_name, check_patterns, file_of
from jegal.jobs.recordings import likely_seconds
from jegal.recordings.file_index import TRACKED_MARK
from jegal.recordings.options import ReadingOptions
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.recording import Recording, View
from jegal.recordings.sidecars import stem, suffix
from jegal.recordings.source import Source, main_file
from jegal.skeletons.files import check_format, save_tracks
from jegal.skeletons.spool import TrackedPerson, spooled
from jegal.storage import Location
from jegal.workspace import check_lasting

log = logging.getLogger(__name__)

_Item = tuple[Source, list[Location]]  # a recording and its outputs


@dataclass(frozen=True, kw_only=True)
class TrackOptions:
    """The options of `jegal track`."""

    sources: tuple[str, ...]
    out: tuple[str, ...] = ()
    show_faces: bool = False
    audio: str | None = None
    start: float | None = None
    end: float | None = None
    reading: ReadingOptions = field(default_factory=ReadingOptions)


@dataclass
class Tracking:
    """Who was found in each recording, in the order given."""

    people: list[TrackedPerson] = field(default_factory=list)
    rejected: list[dict[str, str]] = field(default_factory=list)  # video and reason

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


def track_all(options: TrackOptions) -> Tracking:
    """Each worker writes its own recording's files, so that no keypoints pile up here."""
    items = _plan(options)
    sources = [source for source, _ in items]
    outs = {out for _, own in items for out in own}
    light = not any(s.video for s in sources) and all(suffix(out) != ".mp4" for out in outs)
    worker = partial(_worker, options.show_faces)
    work = Work("Tracking", worker, items, list(map(likely_seconds, sources)), light=light)
    done, rejected = run_each(work, sources, options.sources, items[0][1])
    return Tracking([person for _, people in done for person in people], rejected)


def _plan(options: TrackOptions) -> list[_Item]:
    if not options.sources:
        raise JegalError("name a video, keypoints, a folder or a manifest")
    stretch = {"start": options.start, "end": options.end}
    named = by_name(list_given(options.sources, options.reading, options.audio, **stretch))
    for out in options.out:
        check_patterns(len(named), {"--out": out})
    # The video is the slowest to write, so an interruption should find the others done.
    patterns = sorted(options.out, key=lambda out: out.lower().endswith(".mp4"))
    items = [(source, [file_of(out, name) for out in patterns]) for name, source in named.items()]
    inputs = OutputGuard("track", named.values(), map(Location.of, options.sources))
    for _, outs in items:
        for target in outs:
            check_format(target)
            check_lasting(target, "--out")
            inputs.check(target, holds_keypoints=True)
    _warn_of_new_recording(*items[0])
    return items


def _warn_of_new_recording(source: Source, outs: list[Location]) -> None:
    """Warn if an output would later be listed as another recording of its folder."""
    main = main_file(source)
    for out in outs:
        is_listed = suffix(out) == ".mp4" or not (source.video or stem(out) == stem(main))
        if out.parent == main.parent and is_listed and not stem(out).endswith(TRACKED_MARK):
            name = f"{stem(main)}{TRACKED_MARK}{suffix(out)}"
            log.warning("%s will count as a recording of its folder; %s would not.", out.name, name)


def _worker(show_faces: bool) -> Callable[[_Item], list[TrackedPerson]]:
    view = View()

    def track(item: _Item) -> list[TrackedPerson]:
        source, outs = item
        with spooled(Recording(source, view, needs_sound=False)) as spool:
            for out in outs:
                save_tracks(spool, out, show_faces)
            return spool.people()

    return track
