"""The recordings below a folder, including LRS3 and LRS3-Lang trees."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

from numpy.lib import format as npy

from jegal.keypoints.openpose import FRAME_FILE
from jegal.keypoints.table import TABLE_SUFFIXES, is_keypoint_table
from jegal.recordings.sidecars import VIDEO_SUFFIXES, Sidecars, stem, suffix
from jegal.recordings.source import SPLITS, Source
from jegal.storage import Location
from jegal.transcripts.languages import language_named

FOOTAGE_SUFFIX = ".footage"  # of the folder that holds a review page's copies of the videos
_OWN_FOLDER = f".html{FOOTAGE_SUFFIX}"
TRACKED_MARK = ".track"  # talk.track.mp4 is made from talk.mp4, and is no recording beside it
_LITTER_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "@eaDir"}
# A YouTube id, then the number of a clip.
_LRS_CLIP = re.compile(r"(?:^|/)([\w-]{11})/\d{5}\.mp4$")


def relative_name(file: Location, folder: Location) -> str:
    return file.address.removeprefix(folder.address).lstrip("/")


def visible_files(folder: Location) -> list[Location]:
    """Every file below `folder`, without hidden ones and what operating systems leave behind."""
    return [
        file
        for file in folder.files()
        if not any(
            part.startswith(".") or part in _LITTER_FOLDERS or part.lower().endswith(_OWN_FOLDER)
            for part in relative_name(file, folder).split("/")
        )
    ]


def list_folder(folder: Location, files: list[Location], language: str | None) -> list[Source]:
    """Its videos; or, if it has none, its keypoints and features."""
    sidecars = Sidecars(file for file in files if not FRAME_FILE.fullmatch(file.name))
    files = _without_tracked(files)
    videos = [file for file in files if suffix(file) in VIDEO_SUFFIXES]
    sources = [Source(name=relative_name(file, folder), video=file) for file in videos]
    sources = sources or _motion_sources(folder, files)
    if [source.keypoints for source in sources] == [folder]:
        sidecars = Sidecars()  # they lie beside the folder, and so outside its listing
    return [_with_lrs_facts(sidecars.attach(replace(s, language=language))) for s in sources]


def _without_tracked(files: list[Location]) -> list[Location]:
    """Leave out what `jegal track` made of a recording that is still there."""

    def has_original(file: Location) -> bool:
        originals = by_stem[file.parent, stem(file).removesuffix(TRACKED_MARK)]
        return any(
            suffix(other) in (*VIDEO_SUFFIXES, ".npy", ".bvh", "") or is_keypoint_table(other)
            for other in originals
        )

    marked = {file for file in files if stem(file).endswith(TRACKED_MARK)}
    if not marked:
        return files
    by_stem = defaultdict(list)
    for file in [*files, *{file.parent for file in files if FRAME_FILE.fullmatch(file.name)}]:
        by_stem[file.parent, stem(file)].append(file)
    return [file for file in files if not (file in marked and has_original(file))]


def _motion_sources(folder: Location, files: list[Location]) -> list[Source]:
    """Where talk.npy, talk.bvh, talk.csv and talk/ hold one recording, only the first is used."""
    found: dict[tuple[Location, str], Source] = {}
    for file in sorted(files, key=lambda file: (suffix(file) != ".npy", file)):
        key, name = (file.parent, stem(file)), relative_name(file, folder)
        if suffix(file) == ".npy":
            found[key] = source_of(file, name)
        elif key not in found and (suffix(file) == ".bvh" or is_keypoint_table(file)):
            found[key] = Source(name=name, keypoints=file)
    for frames in sorted({file.parent for file in files if FRAME_FILE.fullmatch(file.name)}):
        source = Source(name=relative_name(frames, folder) or frames.name, keypoints=frames)
        found.setdefault((frames.parent, unicodedata.normalize("NFC", frames.name)), source)
    return list(found.values())


def source_of(file: Location, name: str) -> Source:
    """A file that the user named, by its kind."""
    if suffix(file) in (".bvh", *TABLE_SUFFIXES):
        return Source(name=name, keypoints=file)
    if suffix(file) != ".npy":
        return Source(name=name, video=file)
    if _dimensions(file) in (3, 4):
        return Source(name=name, keypoints=file)
    return Source(name=name, features=file)


def _dimensions(array: Location) -> int | None:
    """From the header alone. None for a damaged file, which preprocessing then rejects."""
    try:
        with array.open() as file:
            major, _ = npy.read_magic(file)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            return len(read_header(file)[0])
    except (OSError, ValueError):
        return None


def _with_lrs_facts(source: Source) -> Source:
    """In LRS3 a clip's folder is one talk by one speaker, below its split and its language."""
    clip = source.video and _LRS_CLIP.search(source.video.address)
    if not clip or source.transcript is None or suffix(source.transcript) != ".txt":
        return source
    # The user may point at the tree, or at one split or language inside it.
    above = clip.string[: clip.start()].split("/")[:-3:-1]
    split = next((SPLITS[part.lower()] for part in above if part.lower() in SPLITS), None)
    language = next(filter(None, map(language_named, above)), None)
    if split is None and language is None:
        return source
    language = language or source.language
    return replace(source, speaker=clip[1], recording=clip[1], split=split, language=language)
