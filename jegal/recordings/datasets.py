"""The lists that PATS and AVSpeech are distributed as. Neither comes with its videos."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from jegal.recordings.file_index import FileIndex
from jegal.recordings.folders import relative_name, visible_files
from jegal.recordings.manifest import read_face, read_split, read_stretch
from jegal.recordings.sidecars import VIDEO_SUFFIXES, stem, with_sidecars
from jegal.recordings.source import SPLITS, Source
from jegal.storage import Location
from jegal.tables import DELIMITERS, LongTable, PackedRows, Row, split_rows

PATS_COLUMNS = {"interval_id", "start_time", "end_time", "video_link"}
_AVSPEECH_COLUMNS = ("id", "start", "end", "face_x", "face_y")
_YOUTUBE_ID = r"[\w-]{11}"
_AVSPEECH_ROW = re.compile(rf"{_YOUTUBE_ID}( \d[\d.,eE+-]*){{4}} *")
_AVSPEECH_CLIP = re.compile(rf"({_YOUTUBE_ID})_(\d+(?:\.\d+)?)[_-](\d+(?:\.\d+)?)")


class _Downloads(FileIndex):
    """The files below a list's folder."""

    def __init__(self, listing: Location) -> None:
        self.folder = listing.parent
        super().__init__(file for file in visible_files(self.folder) if file != listing)
        self.videos = {  # each one's address, by its stem
            stem: file.address
            for family in self.families()
            for stem, files in family.items()
            for kind, file in files.items()
            if kind in VIDEO_SUFFIXES
        }
        for name, address in list(self.videos.items()):
            if bracketed := re.search(rf"\[({_YOUTUBE_ID})\]$", name):  # yt-dlp's default name
                self.videos.setdefault(bracketed[1], address)

    def video(self, name: str | None) -> Location | None:
        return self.located(self.videos[name]) if name in self.videos else None


def read_pats(table: LongTable, listing: Location) -> Iterator[Source]:
    """An interval is a clip named after it, or a stretch of a video named after its YouTube id."""
    seen = set()
    with _Downloads(listing) as downloads:
        for row in table.rows:
            source = _pats_source(row, downloads)
            if source.name not in seen:
                seen.add(source.name)
                yield with_sidecars(source, downloads)


def _pats_source(row: Row, downloads: _Downloads) -> Source:
    # The table with transforms lists each interval again as `id|mirror`: the same footage.
    interval = row.cells.get("interval_id", "").partition("|")[0]
    recording = re.split(r"v=|/", row.cells.get("video_link", "").partition("&")[0])[-1]
    if not interval or not recording:
        raise row.error("it needs an interval_id and a video_link")
    video, start, end = downloads.video(interval), None, None
    if video is None:
        start, end = _pats_stretch(row)
        file_name = row.cells.get("video_fn", "")
        names = (recording, file_name, file_name.rpartition(".")[0])
        whole = next(filter(None, map(downloads.video, names)), None)
        video = whole or downloads.folder / f"{recording}.mp4"
    return Source(
        name=interval,
        video=video,
        speaker=row.cells.get("speaker", "").partition("|")[0] or None,
        recording=recording,
        language="en",
        split=read_split(row, "dataset"),
        start=start,
        end=end,
    )


def _pats_stretch(row: Row) -> tuple[float | None, float | None]:
    # Times follow a date that means nothing, or "0 days".
    cells = {key: row.cells.get(f"{key}_time", "") for key in ("start", "end")}
    times = {key: re.split("[ T]", cell)[-1] for key, cell in cells.items()}
    if any(time.count(":") != 2 for time in times.values()):
        raise row.error("start_time and end_time must end in hours:minutes:seconds")
    return read_stretch(replace(row, cells=times))


def avspeech_rows(text: str) -> PackedRows | None:
    """None unless some row near the top is a YouTube id and four numbers; there is no header."""
    for delimiter in DELIMITERS:
        top = split_rows(text[:2000], delimiter, strict=False)
        if any(_AVSPEECH_ROW.fullmatch(" ".join(cells)) for _, cells in top):
            rows = dropwhile(lambda row: _is_heading(row[1]), split_rows(text, delimiter))
            return PackedRows(_AVSPEECH_COLUMNS, rows, delimiter)
    return None


def _is_heading(cells: list[str]) -> bool:
    """A first row that has lost some of its numbers is no heading."""
    numbers = sum(cell[:1].isdigit() for cell in cells)
    return numbers < (1 if re.fullmatch(_YOUTUBE_ID, cells[0]) else 3)


def read_avspeech(rows: PackedRows, listing: Location) -> Iterator[Source]:
    """A row is a clip named ID_START_END, or a stretch of a video named after its YouTube id."""
    split = SPLITS.get(stem(listing).lower().removeprefix("avspeech_"))
    seen = set()
    with _Downloads(listing) as downloads:
        clips = {
            (match[1], round(float(match[2]), 2), round(float(match[3]), 2)): name
            for name in downloads.videos
            if (match := _AVSPEECH_CLIP.fullmatch(name))
        }
        for row in rows:
            recording, (start, end), face = row.cells["id"], read_stretch(row), read_face(row)
            if start is None or end is None or not (face and re.fullmatch(_YOUTUBE_ID, recording)):
                raise row.error("it needs a YouTube id, a start, an end, and the face's x and y")
            clip = downloads.video(clips.get((recording, round(start, 2), round(end, 2))))
            whole = None if clip else downloads.video(recording)
            video = clip or whole or downloads.folder / f"{recording}_{start:.6f}_{end:.6f}.mp4"
            source = Source(
                name=relative_name(video, downloads.folder),
                video=video,
                recording=recording,
                split=split,
                start=start if whole else None,
                end=end if whole else None,
                face=face,
            )
            if (own := hash(source)) not in seen:
                seen.add(own)
                yield with_sidecars(source, downloads)
