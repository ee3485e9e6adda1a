"""The lists that PATS and AVSpeech are distributed as. Neither comes with its videos."""

import re
from dataclasses import replace
from itertools import dropwhile

from jegal.recordings.folders import relative_name, visible_files
from jegal.recordings.manifest import read_face, read_split, read_stretch
from jegal.recordings.sidecars import VIDEO_SUFFIXES, Sidecars, stem, suffix
from jegal.recordings.source import SPLITS, Source
from jegal.storage import Location
from jegal.tables import DELIMITERS, Row, Table, make_rows, split_rows

PATS_COLUMNS = {"interval_id", "start_time", "end_time", "video_link"}
_AVSPEECH_COLUMNS = ("id", "start", "end", "face_x", "face_y")
_YOUTUBE_ID = r"[\w-]{11}"
_AVSPEECH_ROW = re.compile(rf"{_YOUTUBE_ID}( \d[\d.,eE+-]*){{4}} *")
_AVSPEECH_CLIP = re.compile(rf"({_YOUTUBE_ID})_(\d+(?:\.\d+)?)[_-](\d+(?:\.\d+)?)")


class _Downloads:
    """The videos below a list's folder, by stem."""

    def __init__(self, listing: Location) -> None:
        files = visible_files(listing.parent)
        self.folder = listing.parent
        self.sidecars = Sidecars(files, ignore=listing)
        self.videos = {stem(file): file for file in files if suffix(file) in VIDEO_SUFFIXES}
        for name, file in list(self.videos.items()):
            if bracketed := re.search(rf"\[({_YOUTUBE_ID})\]$", name):  # yt-dlp's default name
                self.videos.setdefault(bracketed[1], file)


def read_pats(table: Table, listing: Location) -> list[Source]:
    """An interval is a clip named after it, or a stretch of a video named after its YouTube id."""
    downloads = _Downloads(listing)
    sources = {}
    for row in table.rows:
        # The table with transforms lists each interval again as `id|mirror`: the same footage.
        interval = row.cells.get("interval_id", "").partition("|")[0]
        recording = re.split(r"v=|/", row.cells.get("video_link", "").partition("&")[0])[-1]
        if not interval or not recording:
            raise row.error("it needs an interval_id and a video_link")
        source = Source(
            name=interval,
            video=downloads.videos.get(interval),
            speaker=row.cells.get("speaker", "").partition("|")[0] or None,
            recording=recording,
            language="en",
            split=read_split(row, "dataset"),
        )
        if source.video is None:
            start, end = _pats_stretch(row)
            file_name = row.cells.get("video_fn", "")
            names = (recording, file_name, file_name.rpartition(".")[0])
            whole = next(filter(None, map(downloads.videos.get, names)), None)
            video = whole or downloads.folder / f"{recording}.mp4"
            source = replace(source, video=video, start=start, end=end)
        sources[interval] = downloads.sidecars.attach(source)
    return list(sources.values())


def _pats_stretch(row: Row) -> tuple[float | None, float | None]:
    # Times follow a date that means nothing, or "0 days".
    times = {key: row.cells.get(f"{key}_time", "").rpartition(" ")[2] for key in ("start", "end")}
    if any(time.count(":") != 2 for time in times.values()):
        raise row.error("start_time and end_time must end in hours:minutes:seconds")
    return read_stretch(replace(row, cells=times))


def avspeech_rows(text: str) -> list[Row] | None:
    """None unless some row near the top is a YouTube id and four numbers; there is no header."""
    for delimiter in DELIMITERS:
        top = split_rows(text[:2000], delimiter, strict=False)
        if any(_AVSPEECH_ROW.fullmatch(" ".join(cells)) for _, cells in top):
            rows = dropwhile(lambda row: _is_heading(row[1]), split_rows(text, delimiter))
            return make_rows(_AVSPEECH_COLUMNS, list(rows), delimiter)
    return None


def _is_heading(cells: list[str]) -> bool:
    return sum(cell[:1].isdigit() for cell in cells) < 3


def read_avspeech(rows: list[Row], listing: Location) -> list[Source]:
    """A row is a clip named ID_START_END, or a stretch of a video named after its YouTube id."""
    downloads = _Downloads(listing)
    clips = {
        (match[1], round(float(match[2]), 2), round(float(match[3]), 2)): file
        for name, file in downloads.videos.items()
        if (match := _AVSPEECH_CLIP.fullmatch(name))
    }
    split = SPLITS.get(stem(listing).lower().removeprefix("avspeech_"))
    sources = []
    for row in rows:
        recording, (start, end) = row.cells["id"], read_stretch(row)
        if start is None or end is None or not re.fullmatch(_YOUTUBE_ID, recording):
            raise row.error("it needs a YouTube id, a start, an end, and the face's x and y")
        clip = clips.get((recording, round(start, 2), round(end, 2)))
        whole = None if clip else downloads.videos.get(recording)
        video = clip or whole or downloads.folder / f"{recording}_{start:.6f}_{end:.6f}.mp4"
        source = Source(
            name=relative_name(video, downloads.folder),
            video=video,
            recording=recording,
            split=split,
            start=start if whole else None,
            end=end if whole else None,
            face=read_face(row),
        )
        sources.append(downloads.sidecars.attach(source))
    return list(dict.fromkeys(sources))
