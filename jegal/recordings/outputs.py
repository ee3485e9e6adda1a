"""Refuse an output that names an input, or whose format cannot hold the results.

`jegal.backups` protects all other files.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jegal.errors import JegalError
from jegal.keypoints.table import is_keypoint_table
from jegal.recordings.sidecars import stem, suffix
from jegal.recordings.source import Source
from jegal.storage import Location, real_path
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES


class OutputFormats(NamedTuple):
    """The extensions that a command writes, by how many recordings one file can hold."""

    one_recording: tuple[str, ...]
    many_recordings: tuple[str, ...]

    def check(self, out: Location, recordings: int) -> None:
        """Refuse an unknown extension, and a file that cannot hold that many `recordings`."""
        kind, known = suffix(out), self.one_recording + self.many_recordings
        if kind not in map(str.lower, known):
            raise JegalError(f"{out.name} must end in {', '.join(known[:-1])} or {known[-1]}")
        if recordings > 1 and kind not in self.many_recordings:
            raise JegalError(
                f"a {kind} file holds one recording: put {{name}} in the name of --out"
            )


class OutputGuard:
    """Knows the inputs of `command`: the files of `sources`, and `others`."""

    def __init__(
        self, command: str, sources: Iterable[Source], others: Iterable[Location | None] = ()
    ) -> None:
        self._command, files = command, list(others)
        self._recordings: dict[tuple[Path, str], str] = {}  # names, by folder and stem
        transcripts = []
        for source in sources:
            for main in filter(None, (source.video, source.keypoints, source.features)):
                self._recordings[real_path(main.parent), stem(main)] = source.name
            files += [*source.media, source.keypoints, source.features]
            transcripts.append(source.transcript)
        self._files = set(map(real_path, filter(None, files)))
        self._transcripts = set(map(real_path, filter(None, transcripts)))

    def check(self, out: Location, holds_keypoints: bool = False) -> None:
        """Refuse a folder, an input, and a name that would later be read as a transcript.

        A table of keypoints is never read as one, so it may use that name if it is free.
        """
        if out.is_folder():
            raise JegalError(f"{out} is a folder")
        beside = self._recordings.get((real_path(out.parent), stem(out)))
        is_free = holds_keypoints and (not out.exists() or is_keypoint_table(out))
        if beside and suffix(out) in TRANSCRIPT_SUFFIXES and not is_free:
            raise JegalError(
                f"{out.name} is the name of a transcript of {beside}: call it "
                f"{stem(out)}.{self._command}{Path(out.name).suffix}"
            )
        if real_path(out) in self._files or (real_path(out) in self._transcripts and not is_free):
            raise JegalError(f"--out would overwrite {out.name}, which is an input")
