"""`jegal sync`: list the recordings, find each one's offset, and write the copies and the report.

Whatever needs torch is imported where it is used, so the driver of many recordings never loads it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from jegal.backups import write_output, writing_output
from jegal.errors import NO_SOURCE, JegalError
from jegal.jobs.each_recording import is_one_file, list_given, run_each
from jegal.jobs.executor import Work
from jegal.jobs.naming import NAME, by_name, check_outputs, file_of
from jegal.jobs.recordings import is_tracked, likely_seconds
from jegal.jobs.serialised import SerialisedModel
from jegal.media.clock import FRAME_RATE
from jegal.media.retiming import CONTAINERS, check_copy, copy_with_sound_earlier
from jegal.media.video import probe
from jegal.recordings.options import ReadingOptions
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.sync.results import REACH_FRAMES, Evidence, Offset, Offsets, Synced, check_reach

_FORMATS = OutputFormats(one_recording=tuple(CONTAINERS), many_recordings=(".csv",))


@dataclass(frozen=True, kw_only=True)
class SyncOptions:
    """The options of `jegal sync`."""

    sources: tuple[str, ...]
    out: tuple[str, ...] = ()
    audio: str | None = None
    reach_frames: int = REACH_FRAMES
    evidence: Evidence = "all"
    precision: str = "auto"
    reading: ReadingOptions = field(default_factory=ReadingOptions)

    @property
    def copies(self) -> list[str]:
        return [out for out in self.out if not out.lower().endswith(".csv")]


class Planned(NamedTuple):
    source: Source
    copy: Location | None


def plan(options: SyncOptions) -> list[Planned]:
    """The recordings to work on. It checks all that it can, so that no work is wasted."""
    if not options.sources:
        raise JegalError(NO_SOURCE)
    check_reach(options.reach_frames)
    named = by_name(list_given(options.sources, options.reading, options.audio))
    inputs = OutputGuard("sync", named.values(), map(Location.of, options.sources))
    check_outputs(options.out, None, named, inputs, _FORMATS)
    copies = options.copies
    if len(copies) > 1:
        raise JegalError("--out takes one corrected copy of each recording, and .csv reports")
    if any(NAME in out for out in options.out if out not in copies):
        raise JegalError(f"the .csv report holds all recordings, so leave {NAME} out of its name")
    if copies and options.audio:
        raise JegalError("--out corrects a video's own sound, so it does not go with --audio")
    planned = [Planned(s, file_of(copies[0], n) if copies else None) for n, s in named.items()]
    if len(planned) == 1 and planned[0].copy:
        with _own_video(planned[0].source).local_copy() as path:
            check_copy(path, suffix(planned[0].copy))
    return planned


def find_all(model: SerialisedModel, options: SyncOptions, planned: list[Planned]) -> Offsets:
    sources = [source for source, _ in planned]
    seconds, light = list(map(likely_seconds, sources)), not any(s.video for s in sources)
    worker, tracks = partial(_finder, model, options), any(map(is_tracked, sources))
    work = Work("Syncing", worker, planned, seconds, gpu=True, light=light, tracks=tracks)
    return _run(work, options)


def apply_to_all(frames: int, options: SyncOptions) -> Offsets:
    if not options.copies:
        raise JegalError("--offset corrects a copy: name a video file with --out")
    planned = plan(options)
    worker, seconds = partial(_applier, frames), [likely_seconds(s) for s, _ in planned]
    return _run(Work("Copying", worker, planned, seconds, light=True), options)


def _run(work: Work[Planned], options: SyncOptions) -> Offsets:
    sources = [source for source, _ in work.items]
    copies = [copy for _, copy in work.items[:1] if copy]
    done, rejected = run_each(work, sources, options.sources, copies)
    recordings = [synced for _, synced in done]
    offsets = Offsets(recordings, rejected, one_file=is_one_file(sources, options.sources))
    for report in options.out:
        if report not in options.copies:
            write_output(Location.of(report), offsets.csv())
    return offsets


def _finder(model: SerialisedModel, options: SyncOptions) -> Callable[[Planned], Synced]:
    from jegal.inference.synchrony import open_synchrony
    from jegal.sync.offset import source_offset

    with model.unpacked() as folder:
        synchrony = open_synchrony(folder, options.precision)

    def find(planned: Planned) -> Synced:
        source, copy = planned
        offset = source_offset(synchrony, source, options.reach_frames, options.evidence)
        if copy is None or offset.frames is None:
            return Synced(video=source.name, offset=offset)
        try:
            _write_copy(source, copy, offset.frames)
        except JegalError as error:  # the offset is still worth reporting
            return Synced(video=source.name, offset=offset, copy_error=str(error))
        return Synced(video=source.name, offset=offset, out=str(copy))

    return find


def _applier(frames: int) -> Callable[[Planned], Synced]:
    def apply(planned: Planned) -> Synced:
        source, copy = planned
        assert copy is not None
        _write_copy(source, copy, frames)
        return Synced(video=source.name, offset=Offset.given(frames), out=str(copy))

    return apply


def _write_copy(source: Source, copy: Location, frames: int) -> None:
    video = _own_video(source)
    with video.local_copy() as path:
        info = probe(path)
        if not (info.has_video and info.has_audio):
            raise JegalError(f"{source.name} has no {'sound' if info.has_video else 'picture'}")
        if info.frames and abs(frames) >= info.frames:
            raise JegalError(
                f"{source.name} lasts {info.frames} frames of 1/{FRAME_RATE} s, so its sound "
                f"cannot move by {frames}"
            )
        check_copy(path, suffix(copy))
        with writing_output(copy, video) as target:
            copy_with_sound_earlier(path, target, suffix(copy), frames)


def _own_video(source: Source) -> Location:
    if source.video is None:
        raise JegalError(f"--out corrects a video's own sound, and {source.name} is no video")
    if source.audio:
        raise JegalError(
            f"--out corrects a video's own sound, but {source.audio.name} beside it is the sound "
            "that would be measured: move it away, or leave out --out"
        )
    return source.video.as_file()
