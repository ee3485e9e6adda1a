"""The transcript and the sound file that lie beside a recording."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from pyarrow import fs

from jegal.recordings.source import Source, main_file
from jegal.storage import Location
from jegal.transcripts.languages import language_code
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".asf", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg",
    ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv",
})  # fmt: skip
# Downloaders name subtitles talk.en.vtt or talk.pt-BR.srt.
_SUBTITLES_IN_LANGUAGE = re.compile(r"(.+)\.([a-z]{2})(?:-\w+)?\.(?:vtt|srt)")


def suffix(file: Location) -> str:
    return PurePosixPath(file.name).suffix.lower()


def stem(file: Location) -> str:
    # A Mac may store an accent as two characters in one name and as one in the next.
    return unicodedata.normalize("NFC", PurePosixPath(file.name).stem)


class Sidecars:
    """Lists each folder once, since asking S3 about every possible name would take hours."""

    def __init__(self, files: Iterable[Location] | None = None, ignore: Location | None = None):
        """`files` is a complete listing, if the caller has one."""
        self._complete = files is not None
        self._ignore = ignore
        self._listed: set[Location] = set()
        self._by_stem: dict[tuple[Location, str], dict[str, Location]] = defaultdict(dict)
        self._subtitles: dict[tuple[Location, str], dict[str, Location]] = defaultdict(dict)
        self._add(files or ())

    def attach(self, source: Source) -> Source:
        """`source` with the transcript and audio it lacks, where they lie beside it."""
        main = main_file(source)
        self._list(main.parent)
        key = (main.parent, stem(main))
        if source.keypoints and suffix(main) not in self._by_stem.get(key, {}):
            key = (main.parent, unicodedata.normalize("NFC", main.name))  # a folder has no suffix
        beside = {kind: file for kind, file in self._by_stem.get(key, {}).items() if file != main}
        candidates = [beside[kind] for kind in TRANSCRIPT_SUFFIXES if kind in beside]
        # Subtitles in several languages include translations, which are not what was said.
        subtitles = {
            language: file
            for language, file in self._subtitles.get(key, {}).items()
            if not self._has_own_recording(file)
        }
        if source.language:
            candidates += filter(None, [subtitles.get(language_code(source.language))])
        elif len(subtitles) == 1:
            candidates += subtitles.values()
        if candidates and not source.transcript:
            source = replace(source, transcript=candidates[0], candidates=tuple(candidates))
        return replace(source, audio=source.audio or beside.get(".wav"))

    def _has_own_recording(self, subtitles: Location) -> bool:
        """p01.ab.srt belongs to p01.ab.mp4, if there is one, and not to p01.mp4."""
        namesakes = self._by_stem[subtitles.parent, stem(subtitles)]
        return not namesakes.keys().isdisjoint({*VIDEO_SUFFIXES, ".npy", ".bvh"})

    def _list(self, folder: Location) -> None:
        if self._complete or folder in self._listed:
            return
        self._listed.add(folder)
        try:
            found = folder.filesystem.get_file_info(fs.FileSelector(folder.path))
        except (OSError, ValueError):
            return  # missing or unreadable: each of its recordings is rejected later
        self._add(sorted(folder / info.base_name for info in found if info.is_file))

    def _add(self, files: Iterable[Location]) -> None:
        for file in files:
            if file == self._ignore:
                continue
            self._by_stem[file.parent, stem(file)][suffix(file)] = file
            if match := _SUBTITLES_IN_LANGUAGE.fullmatch(stem(file) + suffix(file)):
                self._subtitles[file.parent, match[1]][match[2]] = file
