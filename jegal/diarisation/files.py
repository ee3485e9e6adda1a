"""The files that say who speaks when."""

from collections.abc import Iterable
from pathlib import Path

from jegal.diarisation import writing
from jegal.diarisation.results import Speaking
from jegal.errors import JegalError
from jegal.media.clock import to_frames
from jegal.media.video import read_frames
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source, main_file
from jegal.recordings.speech import source_audio
from jegal.storage import Location
from jegal.workspace import check_lasting


def turns_target(out: str | Path, source: Source) -> Location:
    """Check the output's name before the work starts."""
    check_target(target := Location.of(out), source)
    OutputGuard("speaker", [source]).check(target)
    check_lasting(target, "--out")
    return target


def check_target(target: Location, source: Source | None) -> None:
    """Refuse an unknown format, and one that cannot be made of `source`."""
    if suffix(target) not in writing.TURN_SUFFIXES:
        raise JegalError(
            f"--out must end in {' or '.join(writing.TURN_SUFFIXES)}, not {target.name!r}"
        )
    if suffix(target) == ".mp4" and source and not source.video:
        raise JegalError(f"{source.name} has no pictures to make {target.name} of")


def write_turns(
    targets: Iterable[Location], speaking: Speaking, source: Source, show_faces: bool
) -> None:
    for target in sorted(targets, key=lambda file: suffix(file) == ".mp4"):  # slow videos last
        _write(target, speaking, source, show_faces)


def _write(target: Location, speaking: Speaking, source: Source, show_faces: bool) -> None:
    if suffix(target) == ".rttm":
        writing.write_rttm(target, {Path(source.name).stem: speaking})
    elif suffix(target) == ".json":
        writing.write_json(target, writing.turns_document(speaking, source.name))
    elif suffix(target) == ".eaf":
        writing.write_tiers(target, speaking, source.media)
    else:
        first, stop = to_frames(speaking.turns[0].start), to_frames(speaking.turns[-1].end)
        with main_file(source).local_copy() as path:
            frames, audio = read_frames(path, first, stop), source_audio(source, first, stop)
            writing.write_video(target, speaking, frames, audio, show_faces)
