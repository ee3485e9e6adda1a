"""Text with no times."""

import re
from dataclasses import replace

from jegal.transcripts.cues import Cue, Transcript
from jegal.transcripts.speakers import spoken_by, with_speakers

_FIELD = re.compile(r"[\s*-]*+([^:=]{1,40})[:=]")
_NOTE_FIELDS = re.compile(
    r"\b(?:notes?|todo|date|recorded|camera|microphone|fps|frame ?rate|resolution|duration|file"
    r"|filename|location|session|condition|comments?|consent|annotator|coder|licen[cs]e|url)\b"
)
_NOTE_TITLE = re.compile(r"[#\s]*+(?:\w+ )?(?:notes?|todo|to do|readme)(?: (?:on|for|from)\b|\W*$)")


def read_plain(text: str, speaker: str | None) -> Transcript:
    lines = [line for line in text.split("\n") if line.strip()]
    cues = with_speakers([Cue(line) for line in lines])
    if not any(cue.speaker for cue in cues):
        cues = [Cue(text)]
    return replace(Transcript.of_cues(spoken_by(cues, speaker)), doubt=_doubt(lines))


def _doubt(lines: list[str]) -> str | None:
    """Notes that are written as prose cannot be told from speech until they are aligned."""
    tokens = re.findall(r"[^\s,;]+", " ".join(lines[:200]))
    if len(tokens) >= 10 and sum(not any(map(str.isalpha, t)) for t in tokens) > 0.6 * len(tokens):
        return "it holds mostly numbers"
    fields = [field[1].lower() for line in lines if (field := _FIELD.match(line))]
    known = sum(len(field.split()) <= 2 and bool(_NOTE_FIELDS.search(field)) for field in fields)
    if _NOTE_TITLE.match(lines[0].lower()) or 3 * known >= len(lines):
        return "it seems to hold notes"
    return None
