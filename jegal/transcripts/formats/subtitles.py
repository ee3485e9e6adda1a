"""SubRip and WebVTT."""

import html
import re
from itertools import pairwise
from typing import NamedTuple

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, Transcript, are_words
from jegal.transcripts.speakers import mark_speakers, split_at_marks, spoken_by

_TIME = r"(?:\d{1,8}:)?\d{1,8}:\d\d[.,]\d+"
_TIMING_LINE = re.compile(rf"[ \t]*{_TIME}[ \t]*-+>[ \t]*{_TIME}")
_BROKEN_TIMING = re.compile(rf"^[\d:.,]+\s*-->|-->\s*{_TIME}")
_CUT_SHORT = re.compile(  # in a cue's times, or in a tag
    r"(?:\n\n(?:(?!.*-->).+\n)?\d\d:[\d:.,]*[ -]*|<(?:/?[a-z]|\d\d:)[^<>\n]*)\Z"
)
_INLINE_TIME = re.compile(r"<(?:(\d{1,8}):)?(\d\d):(\d\d\.\d+)>")
# pysubs2 would take two inline times for a cue's timing, so they are swapped for marks.
_MARKED_TIME = re.compile("\ue000(\\d+\\.\\d+)\ue001")
# Comments, and the header of a second file that was joined to the first.
_VTT_COMMENT = re.compile(
    r"(?:(?<=\n\n)(?:NOTE|STYLE|REGION)|(?<=\n)\ufeff?WEBVTT)\b.*\n(?:(?!.*-->).+\n)*"
)
_VTT_IDENTIFIER = re.compile(r"(?<=\n\n)(?!.*-->).+\n(?=.*-->)")
_UNDERLINED = re.compile(r"<u>((?:(?!<u>).)*?)</u>", re.DOTALL)
# Styling, and descriptions of sounds such as [Music] or (laughs).
_NOT_SPEECH = re.compile(
    r"<rt>(?:(?!<rt>).)*?</rt>|</?[a-zA-Z][^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]|\([^()]*\)"
)


class _Caption(NamedTuple):
    lines: list[str]
    start: float
    end: float


def is_subtitles(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT") or any(map(_TIMING_LINE.match, text.split("\n", 5)))


def read_subtitles(text: str, speaker: str | None) -> Transcript:
    language = re.search(r"^Language: *(\S+)", text.partition("-->")[0], re.MULTILINE)
    code = language[1] if language else None
    cues = mark_speakers(_parse(text))
    if highlighted := _highlighted_words(cues):
        return Transcript.of_words(spoken_by(highlighted, speaker), code)
    captions = _without_repeats([_caption(cue) for cue in cues])
    pieces = split_at_marks([piece for c in captions for piece in _split_at_inline_times(c)])
    if are_words(pieces):
        return Transcript.of_words(spoken_by(pieces, speaker), code)
    whole = [Cue(_MARKED_TIME.sub("", " ".join(c.lines)), c.start, c.end) for c in captions]
    return Transcript.of_cues(spoken_by(split_at_marks(whole), speaker), code)


def _parse(text: str) -> list[Cue]:
    import pysubs2

    _check_times(text)
    text = re.sub(r"\n{3,}", "\n\n", text)  # pysubs2's time grows by the square of a blank stretch
    webvtt = text.lstrip().startswith("WEBVTT")
    if webvtt:
        text = _VTT_IDENTIFIER.sub("", _VTT_COMMENT.sub("", text.lstrip() + "\n"))
    text = _INLINE_TIME.sub(_mark_time, text)
    # SubRip's reader takes either decimal mark, but needs the hours.
    text = re.sub(r"(?m)(^[ \t]*|->[ \t]*)(?=\d\d?:\d\d[.,]\d)", r"\g<1>00:", text)
    # It takes a number that ends a cue for the next cue's index, so every cue is given one.
    text = re.sub(r"(?m)^(?=.*-->)", "\n0\n", text) if webvtt else text
    events = pysubs2.SSAFile.from_string(text.rstrip() + "\n\n0\n", "srt", keep_html_tags=True)
    if not events and not webvtt:
        raise JegalError("it holds no subtitles")
    return [Cue(e.text.replace("\\N", "\n"), e.start / 1000, e.end / 1000) for e in events]


def _check_times(text: str) -> None:
    """pysubs2 would add a cue without readable times to the speech of the cue above it."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    next_index, padded = None, [(0, ""), *lines, (0, "")]
    for (above_number, above), (number, line), (_, below) in zip(
        padded, lines, padded[2:], strict=False
    ):
        # The same number twice is a cue that says it, and then the index.
        is_index = line == next_index and number > above_number + 1 and line != below
        if _TIMING_LINE.match(line):
            next_index = str(int(above) + 1) if re.fullmatch(r"\d{1,9}", above) else None
        elif _BROKEN_TIMING.search(line):
            raise JegalError(f"line {number} has a time that cannot be read: {line[:60]!r}")
        elif is_index and "-->" not in below and len(re.findall(_TIME, below)) < 2:
            raise JegalError(f"line {number} starts the cue {line}, which has no times")
    if _CUT_SHORT.search(text):
        raise JegalError("it is cut short, inside its last cue")


def _mark_time(time: re.Match[str]) -> str:
    hours, minutes, seconds = time.groups("0")
    return f"\ue000{3600 * int(hours) + 60 * int(minutes) + float(seconds):.3f}\ue001"


def _speech(text: str) -> str:
    return html.unescape(_NOT_SPEECH.sub("", text))


def _caption(cue: Cue) -> _Caption:
    assert cue.start is not None and cue.end is not None
    lines = [line for line in _speech(cue.text).split("\n") if line.strip()]
    return _Caption(lines, cue.start, cue.end)


def _highlighted_words(cues: list[Cue]) -> list[Cue]:
    """Whisper's `--highlight_words` repeats a line for each word, with that word underlined."""
    words = [
        cue._replace(text=_speech(match[1]))
        for cue in split_at_marks(cues)
        if (match := _UNDERLINED.search(cue.text))
    ]
    repeats = sum(_speech(one.text) == _speech(next_.text) for one, next_ in pairwise(cues))
    return words if words and repeats >= len(cues) / 3 and len(words) >= len(cues) / 3 else []


def _without_repeats(captions: list[_Caption]) -> list[_Caption]:
    """Rolling captions show each line again, above the next one."""
    repeated = [0, *(_repeated_lines(*pair) for pair in pairwise(captions))][: len(captions)]
    pairs = list(zip(captions, repeated, strict=True))
    # In ordinary subtitles, a line that comes twice was said twice.
    rolls = any(0 < count < len(caption.lines) for caption, count in pairs)
    if not rolls or sum(map(bool, repeated)) < len(captions) / 3:
        return captions
    return [caption._replace(lines=caption.lines[count:]) for caption, count in pairs]


def _repeated_lines(earlier: _Caption, later: _Caption) -> int:
    shown = [_letters(_MARKED_TIME.sub("", line)) for line in earlier.lines]
    # A line with inline times is new, so their digits stay in to keep it from matching.
    lines = [_letters(line) for line in later.lines]
    return next((n for n in range(len(lines), 0, -1) if lines[:n] == shown[-n:]), 0)


def _letters(line: str) -> str:
    return "".join(filter(str.isalnum, line))


def _split_at_inline_times(caption: _Caption) -> list[Cue]:
    parts = _MARKED_TIME.split(" ".join(caption.lines))
    times = [caption.start, *map(float, parts[1::2]), caption.end]
    return [
        Cue(text, start, max(start, end))
        for text, (start, end) in zip(parts[::2], pairwise(times), strict=True)
    ]
