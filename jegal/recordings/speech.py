"""A source's sound and words: as the user gives them, or found by WhisperX."""

import logging
import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.backups import backup_of
from jegal.errors import JegalError
from jegal.media.audio import read_audio
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.recordings.source import Source
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location
from jegal.transcripts.cues import Cue, NotATranscriptError, Transcript
from jegal.transcripts.formats.tiers import SPOT_OUTPUT
from jegal.transcripts.reading import read_transcript
from jegal.transcripts.text import split_words
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


class Speech(NamedTuple):
    words: list[Word]  # in the file's time; NaN where there is no sound to time them by
    language: str | None


def source_audio(source: Source, first: int, stop: int | None) -> np.ndarray | None:
    file = source.audio or source.video
    if file is None:
        return None
    with file.local_copy() as path:
        return read_audio(path, first, stop, source.channel)


def read_samples(audio: str | Path | np.ndarray, channel: int | None = None) -> np.ndarray:
    """A user's sound, a file or an array, as int16."""
    if not isinstance(audio, np.ndarray):
        sound = source_audio(
            Source(name=str(audio), audio=Location.of(audio), channel=channel), 0, None
        )
        if sound is None:
            raise JegalError(f"{audio} has no sound")
        return sound
    if audio.ndim == 1 and audio.dtype == np.int16:
        return audio
    if audio.ndim == 1 and audio.dtype.kind == "f" and np.abs(audio).max(initial=0) <= 2:
        return (audio * 32768.0).round().clip(-32768, 32767).astype(np.int16)
    raise JegalError("`audio` takes 16 kHz mono samples, as int16 or as floats from -1 to 1")


def given_transcript(source: Source) -> Transcript | None:
    """Word times come first, then the manifest's text, then a transcript without word times."""
    file, passed_over = _choose_file(source)
    for other, reason in passed_over:
        _note_once(f"{other.name} is not used as the transcript of {source.name}: {reason}.")
    transcript = _transcript(file, source.tier) if file else None
    if file and transcript and transcript.doubt == SPOT_OUTPUT and backup_of(file).exists():
        raise JegalError(
            f"{file.name} was replaced by the results of `jegal spot`: give {backup_of(file).name} "
            "its name back, or copy the results to another name to use their words"
        )
    if source.text and (transcript is None or transcript.words is None):
        return Transcript(None, [Cue(source.text)])
    return transcript


def transcript_file(source: Source) -> Location | None:
    """The file that the user named, or the first beside the recording that is a transcript."""
    return _choose_file(source)[0]


def _choose_file(source: Source) -> tuple[Location | None, list[tuple[Location, str]]]:
    if source.candidates[:1] != (source.transcript,):
        return source.transcript, []
    passed_over = []
    for file in source.candidates:
        try:
            reason = _transcript(file, source.tier).doubt
        except NotATranscriptError as error:
            reason = str(error.__cause__)
        except JegalError:  # a damaged transcript, which is refused when it is read
            reason = None
        if reason is None:
            return file, passed_over
        passed_over.append((file, reason))
    return None, passed_over


def _transcript(file: Location, tier: str | None) -> Transcript:
    info = file.info()
    return _read_cached(file, tier, (info.size, info.mtime_ns))


@lru_cache(4)
def _read_cached(file: Location, tier: str | None, _version: object) -> Transcript:
    """The last few are kept, as a manifest may list hundreds of stretches of one recording."""
    with file.local_copy() as path:
        return read_transcript(path, tier)


@lru_cache(64)
def _note_once(note: str) -> None:
    log.warning("%s", note)


def ignores_tier(source: Source) -> bool:
    """Whether it names a tier, and has no transcript with tiers or speakers to choose among."""
    if not source.tier:
        return False
    file = transcript_file(source)
    try:
        return file is None or not _transcript(file, source.tier).has_tiers
    except JegalError:  # it is refused when its words are needed
        return False


def language_of(source: Source, transcript: Transcript | None) -> str | None:
    return source.language or (transcript.language if transcript else None)


def find_speech(source: Source, transcriber: Transcriber) -> Speech:
    """The words between the source's start and end. The transcriber runs only if it must."""
    transcript = given_transcript(source)
    language = language_of(source, transcript)
    start, end = source.start or 0.0, source.end or math.inf
    if transcript and transcript.words is not None:
        return Speech([w for w in transcript.words if start <= middle(w) <= end], language)
    cues = [cue for cue in transcript.cues if _overlaps(cue, start, end)] if transcript else []
    first = to_frames(start)
    audio = source_audio(source, first, None if source.end is None else to_frames(source.end))
    if audio is None:
        return Speech(untimed_words(" ".join(cue.text for cue in cues)), language)
    offset = first / FRAME_RATE
    if transcript:
        cues = [Cue(c.text, _shifted(c.start, -offset), _shifted(c.end, -offset)) for c in cues]
        words, language = transcriber.align(audio, cues, language)
    else:
        words, language = transcriber.transcribe(audio, language)
    return Speech([Word(w.text, w.start + offset, w.end + offset) for w in words], language)


def untimed_words(text: str) -> list[Word]:
    return [Word(word, math.nan, math.nan) for word in split_words(text)]


def middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _overlaps(cue: Cue, start: float, end: float) -> bool:
    return cue.start is None or cue.end is None or (cue.start < end and start < cue.end)


def _shifted(seconds: float | None, offset: float) -> float | None:
    return None if seconds is None else max(0.0, seconds + offset)
