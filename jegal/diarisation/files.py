"""The files that say who speaks when."""

from collections.abc import Iterable
from pathlib import Path

from jegal.diarisation import writing
from jegal.diarisation.turns import Speaking
from jegal.errors import JegalError
from jegal.recordings.outputs import OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source, main_file
from jegal.recordings.speech import source_audio
from jegal.storage import Location
from jegal.workspace import check_lasting


def turns_target(out: str | Path, source: Source) -> Location:
    """Check the output's name before the work starts."""
    target = Location.of(out)
    if suffix(target) not in writing.TURN_SUFFIXES:
        raise JegalError(
            f"--out must end in {' or '.join(writing.TURN_SUFFIXES)}, not {str(out)!r}"
        )
    if suffix(target) == ".mp4" and not source.video:
        raise JegalError(f"{source.name} has no pictures to make {target.name} of")
    OutputGuard("speaker", [source]).check(target)
    check_lasting(target, "--out")
    return target


def write_turns(
    targets: Iterable[Location], speaking: Speaking, source: Source, show_faces: bool
) -> None:
    for target in sorted(targets, key=lambda file: suffix(file) == ".mp4"):  # slow videos last
        _write(target, speaking, source, show_faces)


def _write(target: Location, speaking: Speaking, source: Source, show_faces: bool) -> None:
    if suffix(target) == ".rttm":
        writing.write_rttm(target, speaking, source.name)
    elif suffix(target) == ".json":
        writing.write_json(target, speaking, source.name)
    elif suffix(target) == ".eaf":
        writing.write_tiers(target, speaking, source.media)
    else:
        with main_file(source).local_copy() as path:
            writing.write_video(target, speaking, path, source_audio(source, 0, None), show_faces)
