"""Read a transcript in any of the formats that people have."""

from dataclasses import replace
from pathlib import Path

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, Transcript
from jegal.transcripts.formats.lrs import is_lrs, read_lrs
from jegal.transcripts.formats.subtitles import is_subtitles, read_subtitles
from jegal.transcripts.formats.table import has_times, read_csv
from jegal.transcripts.formats.tiers import read_elan, read_textgrid
from jegal.transcripts.formats.whisper import read_json
from jegal.transcripts.languages import language_code
from jegal.transcripts.word import Word

__all__ = ["TRANSCRIPT_SUFFIXES", "Cue", "Transcript", "read_transcript", "read_words"]

# In order of preference, where one recording has several: the likeliest to have word times first.
TRANSCRIPT_SUFFIXES = (".textgrid", ".json", ".eaf", ".csv", ".vtt", ".srt", ".tsv", ".txt")
# WhisperX's most verbose JSON, with a time for every letter, takes about 10 MB for an hour.
MAX_TRANSCRIPT_BYTES = 200_000_000


def read_words(path: str | Path, tier: str | None = None) -> list[Word]:
    """The words of a transcript in order, timed in seconds.

    `tier` chooses among the tiers of a TextGrid or ELAN file, or the speakers of a table.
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
        raise JegalError(f"cannot read the transcript {path}: {error}") from error
    return replace(transcript, language=transcript.language and language_code(transcript.language))


def _read(path: Path, tier: str | None) -> Transcript:
    suffix = path.suffix.lower()
    size = path.stat().st_size
    if suffix not in TRANSCRIPT_SUFFIXES:
        raise JegalError(f"its name must end in one of {', '.join(TRANSCRIPT_SUFFIXES)}")
    if size > MAX_TRANSCRIPT_BYTES:
        raise JegalError(
            f"it is larger than the limit of {MAX_TRANSCRIPT_BYTES / 1e6:g} MB: split the recording"
        )
    if suffix == ".eaf":
        return read_elan(path, tier)
    text = decode(path.read_bytes())
    if not text.strip():
        raise JegalError("it is empty")
    # Editors add .txt to names, so a file's first lines count as well as its suffix.
    if suffix == ".textgrid" or text.lstrip().startswith('File type = "ooTextFile'):
        return read_textgrid(text, tier)
    if suffix == ".json" or text.lstrip().startswith(('{"', "{\n")):
        return read_json(text)
    if suffix in (".srt", ".vtt") or is_subtitles(text):
        return read_subtitles(text)
    if is_lrs(text):
        return read_lrs(text)
    if table := read_csv(text, tier):
        return table
    if suffix != ".txt" or has_times(text):
        raise JegalError("it needs a header with the columns word (or text), start and end")
    return Transcript.of_cues([Cue(text)])
