"""The recordings below a folder, including LRS3 and LRS3-Lang trees."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

from jegal.keypoints.openpose import FRAME_FILE
from jegal.keypoints.table import TABLE_SUFFIXES, is_keypoint_table
from jegal.recordings.concurrently import map_concurrently
from jegal.recordings.file_index import FOLDER, TRACKED_MARK, Family, FileIndex, with_suffix
from jegal.recordings.sidecars import (
    RECORDING_SUFFIXES,
    VIDEO_SUFFIXES,
    sidecars_in,
    suffix,
    with_sidecars,
)
from jegal.recordings.source import SPLITS, Source
from jegal.storage import Location
from jegal.transcripts.languages import language_named

FOOTAGE_SUFFIX = ".footage"  # of the folder that holds a review page's copies of the videos
_OWN_FOLDER = f".html{FOOTAGE_SUFFIX}"
_LITTER_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "@eaDir"}
# A YouTube id, then the number of a clip.
_LRS_CLIP = re.compile(r"/([\w-]{11})/\d{5}\.mp4")
_LRS_CLIP_LENGTH = len("/0Fi83BHQsMA/00002.mp4")


def relative_name(file: Location, folder: Location) -> str:
    return file.address.removeprefix(folder.address).lstrip("/")


def visible_files(folder: Location) -> Iterator[Location]:
    """Every file below `folder`, without hidden ones and what operating systems leave behind.

    OpenPose's files are given as their folder.
    """
    last_parent, is_visible, has_frames = None, True, False
    for file in folder.walk():
        parent, _, name = file.address.rpartition("/")
        if parent != last_parent:
            parts = parent[len(folder.address) :].split("/")
            last_parent, is_visible, has_frames = parent, not any(map(_is_litter, parts)), False
        if not is_visible or name.startswith("."):
            continue
        if not (name.endswith("_keypoints.json") and FRAME_FILE.fullmatch(name)):
            yield file
        elif not has_frames:
            has_frames = True
            yield Location(parent)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER_FOLDERS or name.lower().endswith(_OWN_FOLDER)


def folder_sources(folder: Location, index: FileIndex, language: str | None) -> Iterator[Source]:
    """Its videos; or, if it has none, its keypoints and features."""

    def found_by(find: Any) -> Iterator[Source]:
        def waits(family: Family) -> bool:
            return not folder.is_local and _may_read_tables(family, find is _motion_sources)

        each = map_concurrently(partial(find, folder, language), index.families(), waits)
        return chain.from_iterable(each)

    videos = found_by(_video_sources) if index.suffixes & VIDEO_SUFFIXES else iter(())
    if first := next(videos, None):
        yield first
        yield from videos
        return
    others = found_by(_motion_sources)
    first_two = list(islice(others, 2))
    if [source.keypoints for source in first_two] == [folder]:
        yield with_sidecars(first_two[0])  # they lie beside the folder, and so outside its listing
    else:
        yield from chain(first_two, others)


def _video_sources(folder: Location, language: str | None, family: Family) -> list[Source]:
    return [
        _source(folder, family, stem, file, language, video=file)
        for stem, files in family.items()
        for file in with_suffix(files, VIDEO_SUFFIXES)
        if not _is_tracked_copy(stem, family)
    ]


def _motion_sources(folder: Location, language: str | None, family: Family) -> list[Source]:
    """Where talk.npy, talk.bvh, talk.csv and talk/ hold one recording, only the first is used."""
    sources = []
    for stem, files in family.items():
        if _is_tracked_copy(stem, family):
            files = {FOLDER: files[FOLDER]} if FOLDER in files else {}
        if file := files.get(".npy"):
            kind: dict[str, Any] = {"features": file, "kind_unknown": True}
        elif file := _first(files, ".bvh") or _keypoint_table(files) or _first(files, FOLDER):
            kind = {"keypoints": file}
        else:
            continue
        sources.append(_source(folder, family, stem, file, language, **kind))
    return sources


def _first(files: dict[str, Location], suffix: str) -> Location | None:
    return next(iter(with_suffix(files, [suffix])), None)


def _keypoint_table(files: dict[str, Location]) -> Location | None:
    return next(filter(is_keypoint_table, with_suffix(files, TABLE_SUFFIXES)), None)


def _is_tracked_copy(stem: str, family: Family) -> bool:
    """Whether `jegal track` made it of a recording that is still there."""
    if not stem.endswith(TRACKED_MARK):
        return False
    originals = family.get(stem.removesuffix(TRACKED_MARK), {})
    return bool(originals.keys() & {*RECORDING_SUFFIXES, FOLDER, ""} or _keypoint_table(originals))


def _may_read_tables(family: Family, for_motion: bool) -> bool:
    """Only its header tells a table of keypoints from a transcript."""
    return (for_motion or len(family) > 1) and any(
        files.keys().isdisjoint(RECORDING_SUFFIXES) and not files.keys().isdisjoint(TABLE_SUFFIXES)
        for files in family.values()
    )


def _source(
    folder: Location, family: Family, stem: str, main: Location, language: str | None, **kind: Any
) -> Source:
    candidates, audio = sidecars_in(family, stem, main, language)
    facts = {"language": language}
    if candidates and "video" in kind and (clip := _lrs_clip(main, candidates[0])):
        facts = _lrs_facts(clip, language)
    return Source(
        name=relative_name(main, folder) or main.name,
        audio=audio,
        transcript=candidates[0] if candidates else None,
        candidates=candidates,
        **kind,
        **facts,  # type: ignore[arg-type]
    )


def _lrs_clip(video: Location, transcript: Location) -> re.Match[str] | None:
    clip = _LRS_CLIP.fullmatch(video.address, len(video.address) - _LRS_CLIP_LENGTH)
    return clip if clip and suffix(transcript) == ".txt" else None


def _lrs_facts(clip: re.Match[str], language: str | None) -> dict[str, str | None]:
    """In LRS3 a clip's folder is one talk by one speaker, below its split and its language."""
    split, named = _split_and_language(clip.string[: clip.start()])
    if split is None and named is None:
        return {"language": language}
    return {"speaker": clip[1], "recording": clip[1], "split": split, "language": named or language}


@lru_cache(64)
def _split_and_language(folder: str) -> tuple[str | None, str | None]:
    # The user may point at the tree, or at one split or language inside it.
    above = folder.split("/")[:-3:-1]
    split = next((SPLITS[part.lower()] for part in above if part.lower() in SPLITS), None)
    return split, next(filter(None, map(language_named, above)), None)
