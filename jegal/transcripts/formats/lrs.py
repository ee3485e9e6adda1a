"""The text files of LRS2 and LRS3, and the JEGAL authors' variant of them.

Both start with `Text:` and may go on to a table under `WORD START END`; the authors' has commas.
"""

import re

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, Transcript

_FIELD = re.compile(r"^[ \t]*(text|lang|conf|ref)[ \t]*:(.*)$", re.IGNORECASE | re.MULTILINE)
_HEADER = re.compile(r"\s*word[\s,]+start[\s,]+end\b.*", re.IGNORECASE)
_NUMBER = r"-?\d+(?:\.\d*)?(?:e-?\d+)?"
_NO_TIME = r"nan|none"
_EXTRA_TIME = re.compile(r" \d+\.\d+$")  # left over after a word, by a row with a cell too many
_NOISE = re.compile(r"\{\w+\}")  # {LG} is laughter, {NS} noise


def is_lrs(text: str) -> bool:
    return _FIELD.match(text.lstrip()) is not None and "text" in _fields(text)


def read_lrs(text: str) -> Transcript:
    fields = _fields(text)
    language = fields.get("lang") or None
    lines = [" ".join(line.split()) for line in text.split("\n")]
    header = next((index for index, line in enumerate(lines) if _HEADER.fullmatch(line)), None)
    if header is not None:
        separator = " ?, ?" if "," in lines[header] else " "
        score_count = len(re.split(separator, lines[header])) - 3
        # The word is whatever the numbers leave, so it may end in a comma or hold one.
        timed = re.compile(
            rf"(.*?){separator}({_NUMBER}|{_NO_TIME}){separator}({_NUMBER}|{_NO_TIME})"
            rf"(?:{separator}(?:{_NUMBER}|{_NO_TIME})){{{score_count}}}",
            re.IGNORECASE,
        )
        entries = []
        for number, line in enumerate(lines[header + 1 :], start=header + 2):
            if line.upper().split()[:2] == ["FRAME", "X"]:  # LRS3's table of face boxes
                break
            if line:
                entries.append(_read_row(line, number, timed))
        if entries:
            return Transcript.of_words(entries, language)
    return Transcript.of_cues([Cue(_NOISE.sub("", fields["text"]))], language)


def _fields(text: str) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in reversed(_FIELD.findall(text))}


def _read_row(line: str, number: int, timed: re.Pattern[str]) -> Cue:
    if (match := timed.fullmatch(line)) and not _EXTRA_TIME.search(match[1]):
        word, *times = match.groups()
        start, end = (None if time.isalpha() else float(time) for time in times)
        return Cue(_NOISE.sub("", word), start, end)
    word = line.rstrip(", ")
    if len(word.split()) > 1:
        raise JegalError(f"line {number} does not match the header above it: {line[:60]!r}")
    return Cue(_NOISE.sub("", word))  # the aligner gave this word no times
