"""Read a transcript in any of the formats that people have."""

import re
from dataclasses import replace
from pathlib import Path

from jegal import calls
from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.transcripts.cues import NotATranscriptError, Transcript
from jegal.transcripts.formats.eaf import elan_tiers
from jegal.transcripts.formats.lrs import is_lrs, read_lrs
from jegal.transcripts.formats.plain import read_plain
from jegal.transcripts.formats.praat import is_textgrid, textgrid_tiers
from jegal.transcripts.formats.subtitles import is_subtitles, read_subtitles
from jegal.transcripts.formats.table import has_times, may_hold_speech, read_csv
from jegal.transcripts.formats.tiers import read_tier
from jegal.transcripts.formats.whisper import read_json
from jegal.transcripts.languages import language_code
from jegal.transcripts.word import Word

# In order of preference, where one recording has several: the likeliest to have word times first.
TRANSCRIPT_SUFFIXES = (".textgrid", ".json", ".eaf", ".csv", ".vtt", ".srt", ".tsv", ".txt")
# WhisperX's most verbose JSON, with a time for every letter, takes about 10 MB for an hour.
MAX_TRANSCRIPT_BYTES = 200_000_000
_GENERAL_SUFFIXES = (".json", ".csv", ".tsv", ".txt")  # which other tools write too
_SNIFFED_BYTES = 2**20
_TRANSCRIPT_SIGNS = re.compile(
    rb"word|text|token|label|transcript|sentence|utterance|-->|\A[\d.,]+\t[\d.,]+\t[^\t\n]*\n",
    re.IGNORECASE,
)


@calls.checked
def read_words(path: str | Path, tier: str | None = None) -> list[Word]:
    """The words of a transcript in order, timed in seconds.

    `tier` chooses among the tiers of a TextGrid or ELAN file, or the speakers of another file.
    """
    words = read_transcript(path, tier).words
    if words is None:
        raise JegalError(
            f"{path} has no word times: `jegal preprocess` aligns such a transcript to the audio"
        )
    return words


def read_transcript(path: str | Path, tier: str | None = None) -> Transcript:
    """Like `read_words`, but also for files that are timed by cue or not at all."""
    try:
        transcript = _read(Path(path), tier)
    except OSError as error:
        raise JegalError(f"cannot read the transcript {path}: {error.strerror}") from error
    except JegalError as error:
        raise type(error)(f"cannot read the transcript {path}: {error}") from error
    return replace(transcript, language=transcript.language and language_code(transcript.language))


def _read(path: Path, tier: str | None) -> Transcript:
    suffix = path.suffix.lower()
    size = path.stat().st_size
    if suffix not in TRANSCRIPT_SUFFIXES:
        raise JegalError(f"its name must end in one of {', '.join(TRANSCRIPT_SUFFIXES)}")
    if suffix in _GENERAL_SUFFIXES and size > _SNIFFED_BYTES and _is_bulk_data(path):
        raise NotATranscriptError("it holds numbers, not speech")
    if size > MAX_TRANSCRIPT_BYTES:
        raise JegalError(
            f"it is larger than the limit of {MAX_TRANSCRIPT_BYTES / 1e6:g} MB: split the recording"
        )
    if suffix == ".eaf":
        return read_tier(elan_tiers(path), tier)
    content = path.read_bytes()
    if suffix == ".textgrid":
        return read_tier(textgrid_tiers(content), tier)
    text = decode(content)
    if not text.strip():
        raise (NotATranscriptError if suffix in _GENERAL_SUFFIXES else JegalError)("it is empty")
    # Editors add .txt to names, so a file's first lines count as well as its suffix.
    if is_textgrid(text):
        return read_tier(textgrid_tiers(content), tier)
    if suffix == ".json" or text.lstrip().startswith(('{"', "{\n")):
        return read_json(text, tier)
    if suffix in (".srt", ".vtt") or is_subtitles(text):
        return read_subtitles(text, tier)
    if is_lrs(text):
        return read_lrs(text)
    if table := read_csv(text, tier):
        return table
    if suffix != ".txt" or has_times(text):
        error = JegalError if may_hold_speech(text) else NotATranscriptError
        raise error("it needs a header with the columns word (or text), start and end")
    return read_plain(text, tier)


def _is_bulk_data(path: Path) -> bool:
    """A tracker's file can take gigabytes, so it is known by its start alone."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")
    digits = sum(map(start.count, b"0123456789"))
    return 4 * digits > len(start) and not _TRANSCRIPT_SIGNS.search(start)
