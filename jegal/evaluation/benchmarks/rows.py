"""Reading one row of each benchmark's list, in the form that its authors released."""

import ast
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from jegal import tables
from jegal.evaluation.benchmarks.lists import ListedClip, ListedRow
from jegal.media.clock import FRAME_RATE, MAX_SECONDS
from jegal.transcripts.word import Word

MAX_CLIP_SECONDS = 60
SPOTTING_LABELS = ("stress_label", "lighting", "speaker_pose")
_VIDEO_ID = r"[\w-][\w.-]*"  # it becomes part of a file's name and of an address
_FILENAME = re.compile(rf"(({_VIDEO_ID})_(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?))/(\w+)")


def retrieval_row(row: tables.Row, **more: Any) -> ListedRow:
    words = _parsed(row, "word_boundaries", lambda listed: tuple(_word(*w) for w in listed))
    return ListedRow(clip=_named_clip(row, _text(row, "filename")), words=words, **more)


def spotting_row(row: tables.Row) -> ListedRow:
    words = retrieval_row(row).words
    target = _parsed(row, "target_word_boundary", lambda word: _word(*word))
    if target not in words:
        raise row.error("target_word_boundary is not one of word_boundaries")
    labels = {column: tables.column_key(row.get(column) or "") for column in SPOTTING_LABELS}
    if row.get("stress_label"):
        labels["stress_label"] = "stressed" if _flag(row, "stress_label") else "unstressed"
    return retrieval_row(row, target=words.index(target), labels=labels)


def speaker_row(row: tables.Row) -> ListedRow:
    names = _parsed(row, "neg_files", lambda listed: [str(name) for name in listed])
    return retrieval_row(row, negatives=tuple(_named_clip(row, name) for name in names))


def boundary_row(row: tables.Row) -> ListedRow:
    first, last = (int(_number(row, f"gesture_{edge}")) for edge in ("start", "end"))
    if not 0 <= first <= last:
        raise row.error("gesture_start and gesture_end must be frames, in that order")
    return _grw_row(row, 0, gesture=(first, last + 1))


def gestured_row(row: tables.Row) -> ListedRow:
    # This list counts frames from the start of some context, which lies before the listed clip.
    return _grw_row(row, _number(row, "target_start"), gestured=_flag(row, "gesture_label"))


def _grw_row(row: tables.Row, first: float, **more: Any) -> ListedRow:
    start, end = (_number(row, f"source_video_{edge}") for edge in ("start", "end"))
    video_id = _text(row, "source_file")
    if not re.fullmatch(_VIDEO_ID, video_id):
        raise row.error(f"source_file is {video_id!r}, which is not a video's id")
    pad, sides = _number(row, "pad"), [_number(row, f"source_{s}") for s in ("width", "height")]
    box = _parsed(row, "bbox", lambda pixels: _shares(pixels, pad, sides))
    stem = f"{video_id}_{start:.6f}-{end:.6f}"
    clip = _checked(row, ListedClip(stem=stem, video_id=video_id, start=start, end=end, box=box))
    spoken = [_number(row, f"speech_{edge}") - first for edge in ("start", "end")]
    try:
        word = _word(_text(row, "word_form"), *spoken)
    except ValueError:
        raise row.error(
            "word_form, speech_start and speech_end are not a word of the clip"
        ) from None
    return ListedRow(clip=clip, words=(word,), labels={"word": _text(row, "target_word")}, **more)


def _shares(pixels: list[float], pad: float, sides: list[float]) -> tuple[float, ...]:
    box = tuple((x - pad) / side for x, side in zip(pixels, sides * 2, strict=True))
    if not all(map(math.isfinite, box)):
        raise ValueError(box)
    return box


def _named_clip(row: tables.Row, name: str) -> ListedClip:
    if not (match := _FILENAME.fullmatch(name)):
        raise row.error(f"{name[:80]!r} is not of the form ID_START-END/TRACK")
    stem, video_id, start, end, track = match.groups()
    clip = ListedClip(stem=stem, video_id=video_id, start=float(start), end=float(end), track=track)
    return _checked(row, clip)


def _checked(row: tables.Row, clip: ListedClip) -> ListedClip:
    timed = 0 <= clip.start < clip.end < MAX_SECONDS
    if not timed or not 0 < clip.frames <= MAX_CLIP_SECONDS * FRAME_RATE:
        raise row.error(f"{clip.name} must last from one frame to {MAX_CLIP_SECONDS} s")
    return clip


def _word(text: str, first: float, last: float) -> Word:
    framed = 0 <= first <= last < MAX_SECONDS and first % 1 == last % 1 == 0
    if not (isinstance(text, str) and text.encode() and framed):
        raise ValueError(text)
    return Word(text, first / FRAME_RATE, last / FRAME_RATE)


def _parsed(row: tables.Row, column: str, convert: Callable[[Any], Any]) -> Any:
    """A cell that holds a Python list."""
    cell = _text(row, column)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own remarks on bad syntax
            listed = ast.literal_eval(cell)
        if converted := convert(listed):
            return converted
    except (ArithmeticError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        pass
    shown = " ".join(cell[:60].split())
    raise row.error(f"{column} is not a list of the released form, with whole frames: {shown}")


def _text(row: tables.Row, column: str) -> str:
    if not (cell := row.cells.get(column)):  # not `get`, as "none" is a word
        raise row.error(f"it has no {column}")
    return cell


def _number(row: tables.Row, column: str) -> float:
    if (number := row.number(column)) is None:
        raise row.error(f"it has no {column}")
    return number


def _flag(row: tables.Row, column: str) -> bool:
    if (number := _number(row, column)) not in (0, 1):
        raise row.error(f"{column} must be 0 or 1")
    return bool(number)
