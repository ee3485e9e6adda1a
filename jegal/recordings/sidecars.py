"""The transcript and the sound file that lie beside a recording."""

import re
import unicodedata
from dataclasses import replace

from jegal.recordings.file_index import (
    LANGUAGE_MARK,
    Family,
    FileIndex,
    family_key,
    split_name,
)
from jegal.recordings.source import Source, main_file
from jegal.storage import Location
from jegal.storage.scanning import scan_stems
from jegal.transcripts.languages import language_code
from jegal.transcripts.reading import TRANSCRIPT_SUFFIXES

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".asf", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg",
    ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv",
})  # fmt: skip
RECORDING_SUFFIXES = VIDEO_SUFFIXES | {".npy", ".bvh"}  # whatever the file holds
_IN_LANGUAGE = re.compile(rf"(.+){LANGUAGE_MARK}")

Sidecars = tuple[tuple[Location, ...], Location | None]  # what may be the transcript; the sound


def suffix(file: Location) -> str:
    return split_name(file.name)[1]


def stem(file: Location) -> str:
    return split_name(file.name)[0]


def with_sidecars(source: Source, index: FileIndex | None = None) -> Source:
    """`source` with the transcript and audio that it lacks, where they lie beside it."""
    main = main_file(source)
    if index is None:
        with FileIndex(scan_stems(families_of(main.address))) as index:
            return with_sidecars(source, index)
    candidates, audio = look_up_sidecars(index, main, bool(source.keypoints), source.language)
    if candidates and not source.transcript:
        source = replace(source, transcript=candidates[0], candidates=candidates)
    return replace(source, audio=source.audio or audio)


def families_of(address: str) -> set[str]:
    """Where its sidecars may be: take.1 may be a file called take, or a folder called take.1."""
    folder, _, name = address.rpartition("/")
    stem, suffix = split_name(name)
    if suffix in RECORDING_SUFFIXES or suffix in TRANSCRIPT_SUFFIXES or suffix == ".wav":
        return {family_key(folder, stem)}
    return {family_key(folder, stem), family_key(folder, unicodedata.normalize("NFC", name))}


def look_up_sidecars(
    index: FileIndex, main: Location, may_be_folder: bool, language: str | None
) -> Sidecars:
    folder, _, name = main.address.rpartition("/")
    stem, suffix = split_name(name)
    family = index.family(family_key(folder, stem))
    if may_be_folder and suffix not in family.get(stem, ()):
        stem = unicodedata.normalize("NFC", name)  # a folder has no suffix
        family = index.family(family_key(folder, stem))
    return sidecars_in(family, stem, main, language)


def sidecars_in(family: Family, stem: str, main: Location, language: str | None) -> Sidecars:
    beside = family.get(stem, {})
    candidates = [
        beside[kind]
        for kind in TRANSCRIPT_SUFFIXES
        if kind in beside and beside[kind].address != main.address
    ]
    if len(family) > bool(beside):
        # Subtitles in several languages include translations, which are not what was said.
        subtitles = _subtitles(family, stem)
        if language:
            candidates += filter(None, [subtitles.get(language_code(language))])
        elif len(subtitles) == 1:
            candidates += subtitles.values()
    audio = beside.get(".wav")
    return tuple(candidates), None if audio and audio.address == main.address else audio


def _subtitles(family: Family, stem: str) -> dict[str, Location]:
    """By language. p01.ab.srt belongs to p01.ab.mp4, if there is one, and not to p01.mp4."""
    found = sorted(
        (file, match[2], files.keys().isdisjoint(RECORDING_SUFFIXES))
        for other, files in family.items()
        if (match := _IN_LANGUAGE.fullmatch(other)) and match[1] == stem
        for kind, file in files.items()
        if kind in (".vtt", ".srt")
    )
    last = {language: file if is_free else None for file, language, is_free in found}
    return {language: file for language, file in last.items() if file}
