"""Refuse an output that names an input. `jegal.backups` protects all other files."""

from collections.abc import Iterable
from pathlib import Path

from jegal.errors import JegalError
from jegal.recordings.sidecars import stem, suffix
from jegal.recordings.source import Source
from jegal.storage import Location, real_path
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES


class OutputGuard:
    """Knows the inputs of `command`: the files of `sources`, and `others`."""

    def __init__(
        self, command: str, sources: Iterable[Source], others: Iterable[Location | None] = ()
    ) -> None:
        self._command, files = command, list(others)
        self._recordings: dict[tuple[Path, str], str] = {}  # names, by folder and stem
        for source in sources:
            for main in filter(None, (source.video, source.keypoints, source.features)):
                self._recordings[real_path(main.parent), stem(main)] = source.name
            files += [*source.media, source.transcript]
        self._files = set(map(real_path, filter(None, files)))

    def check(self, out: Location) -> None:
        """Refuse a folder, an input, and a name that would later pass for a transcript."""
        if out.is_folder():
            raise JegalError(f"{out} is a folder")
        beside = self._recordings.get((real_path(out.parent), stem(out)))
        if beside and suffix(out) in TRANSCRIPT_SUFFIXES:
            raise JegalError(
                f"{out.name} is the name of a transcript of {beside}: call it "
                f"{stem(out)}.{self._command}{Path(out.name).suffix}"
            )
        if real_path(out) in self._files:
            raise JegalError(f"--out would overwrite {out.name}, which is an input")
