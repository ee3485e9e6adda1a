"""Filling a folder with the clips that benchmark lists name. A rerun gets only what is missing."""

import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jegal.backups import write_output
from jegal.errors import JegalError, StorageError, storage_fault
from jegal.evaluation.benchmarks.files import download_of, find_files
from jegal.evaluation.benchmarks.lists import ListedClip
from jegal.evaluation.benchmarks.reading import read_list
from jegal.evaluation.benchmarks.videos import Downloader, cut_clip
from jegal.jobs.download import download_list
from jegal.media.clock import to_frames
from jegal.registry.store import without_password
from jegal.storage import Location
from jegal.workspace import exclusively

log = logging.getLogger(__name__)

FAILURES = "failures.txt"
_PARTIAL = ".partial"


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """Counts of clips."""

    downloaded: int
    skipped: int
    failed: list[dict[str, str]]  # clip and reason


def fetch_benchmarks(lists: Sequence[str], folder: Location, mirror: str | None) -> Fetched:
    """Each of `lists` is a file or an http(s) address."""
    if not folder.is_local:
        raise JegalError("--videos must be a local folder here: copy it to S3 afterwards")
    downloader = Downloader(mirror)
    files = [
        download_list(each, folder)
        if each.startswith(("http://", "https://"))
        else Location.of(each)
        for each in lists
    ]
    clips = [clip for file in files for clip in read_list(file).clips]
    with exclusively(folder):
        present = find_files(clips, folder)
        wanted = {clip.stem: clip for clip in clips if clip not in present}
        by_video: dict[str, list[ListedClip]] = {}
        for clip in wanted.values():
            by_video.setdefault(clip.video_id, []).append(clip)
        failures: dict[str, str] = {}
        for done, (video_id, its_clips) in enumerate(by_video.items(), 1):
            failed = _fetch_video(downloader, its_clips, folder)
            outcome = next(iter(failed.values()), "done")
            log.info("%d of %d, %s: %s", done, len(by_video), video_id, outcome)
            failures |= failed
        lines = "".join(f"{stem}: {reason}\n" for stem, reason in failures.items())
        write_output(folder / FAILURES, lines.encode())
    if not present and len(failures) == len(wanted):
        raise JegalError(f"no clip could be downloaded: {folder / FAILURES} says why")
    return Fetched(
        downloaded=len(wanted) - len(failures),
        skipped=len({clip.stem for clip in clips}) - len(wanted),
        failed=[{"clip": stem, "reason": reason} for stem, reason in failures.items()],
    )


def _fetch_video(
    downloader: Downloader, clips: list[ListedClip], folder: Location
) -> dict[str, str]:
    """Download one video, cut all its clips and delete it. Returns why any clip failed."""
    scratch = Path(folder.path, _PARTIAL, clips[0].video_id)
    try:
        streams = downloader.download(clips[0].video_id, scratch)
    except JegalError as error:
        if fault := storage_fault(OSError(str(error))):  # yt-dlp keeps only the words
            raise StorageError(f"cannot write {folder}: {fault}") from error
        # A mirror's address may hold a login, or a token in its query.
        reason = re.sub(r"(://[^\s?]+)\?\S+", r"\1", without_password(str(error)))
        return {clip.stem: reason for clip in clips}  # what did arrive is kept for a rerun
    failures = {}
    for clip in clips:
        first = to_frames(clip.start)
        try:
            with download_of(clip, folder).writing() as path:
                cut_clip(streams, first, first + clip.frames, path)
        except JegalError as error:
            failures[clip.stem] = str(error)
    shutil.rmtree(scratch, ignore_errors=True)
    return failures
