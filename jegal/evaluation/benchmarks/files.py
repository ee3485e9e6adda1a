"""Where a listed clip lies in the user's folder of videos."""

from collections.abc import Iterable
from typing import NamedTuple

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.lists import ListedClip
from jegal.storage import Location


class ClipFiles(NamedTuple):
    video: Location
    audio: Location | None = None  # if not the video's own
    cropped: bool = False


def download_of(clip: ListedClip, folder: Location) -> Location:
    return folder / f"{clip.stem}.mp4"


def find_files(clips: Iterable[ListedClip], folder: Location) -> dict[ListedClip, ClipFiles]:
    """The authors' crop of each clip that has one, as it settles who speaks; else its download."""
    if not folder.is_folder():
        raise JegalError(f"--videos must be a folder, and {folder} is not one")
    # One listing, as S3 is slow to ask file by file. Its files know their sizes and dates.
    present, found = {file: file for file in folder.walk()}, {}
    for clip in clips:
        crops = [folder / f"{clip.name}{suffix}" for suffix in (".avi", ".mp4") if clip.track]
        if crop := next(filter(None, map(present.get, crops)), None):
            found[clip] = ClipFiles(crop, present.get(folder / f"{clip.name}.wav"), cropped=True)
        elif download := present.get(download_of(clip, folder)):
            found[clip] = ClipFiles(download)
    return found
