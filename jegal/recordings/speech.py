"""A source's sound and words: as the user gives them, or found by WhisperX."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jegal.backups import backup_of
from jegal.errors import JegalError, storage_fault
from jegal.keypoints.table import is_tracked_table
from jegal.media.audio import read_audio
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.recordings.alignment import MISMATCH, TextAligner, cues_between
from jegal.recordings.sidecars import suffix
from jegal.recordings.source import Source
from jegal.speech.transcriber import Heard, Transcriber, Utterance, raised, speech_seconds
from jegal.storage import Location
from jegal.transcripts.cues import Cue, NotATranscriptError, Transcript
from jegal.transcripts.formats.tiers import SPOT_OUTPUT
from jegal.transcripts.reading import read_transcript
from jegal.transcripts.text import split_words
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

_NAMED_WORDS = 3
_TIERED_SUFFIXES = (".eaf", ".textgrid")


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
    if source.parsed_transcript:
        return source.parsed_transcript
    file, passed_over = _choose_file(source)
    for other, reason in passed_over:
        note_once(f"{other.name} is not used as the transcript of {source.name}: {reason}.")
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
    passed_over: list[tuple[Location, str]] = []
    for file in source.candidates:
        if is_tracked_table(file):
            continue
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
def note_once(note: str) -> None:
    log.warning("%s", note)


def ignores_tier(source: Source) -> bool:
    """Whether it names a tier, and has no transcript with tiers or speakers to choose among."""
    if not source.tier:
        return False
    files = source.candidates or (source.transcript,)
    if source.transcript and all(file and suffix(file) in _TIERED_SUFFIXES for file in files):
        return False  # known without reading them
    file = transcript_file(source)
    try:
        return file is None or not _transcript(file, source.tier).has_tiers
    except JegalError:  # it is refused when its words are needed
        return False


def language_of(source: Source, transcript: Transcript | None) -> str | None:
    return source.language or (transcript.language if transcript else None)


def find_speech(source: Source, transcriber: Transcriber) -> Speech:
    """The words between the source's start and end. The transcriber runs only if it must."""
    return raised(*find_speech_of_all([source], transcriber))


def find_speech_of_all(
    sources: Sequence[Source], transcriber: Transcriber
) -> list[Speech | Exception]:
    """`find_speech` for each source, or its error. They share the networks' batches.

    The sound of them all is in memory at once. A storage fault or a network's failure is raised,
    since it is no one source's.
    """
    results: list[Any] = [_opened_or_error(source, transcriber) for source in sources]
    unheard = {index: each for index, each in enumerate(results) if isinstance(each, _Unheard)}
    answers = transcriber.hear_all([each.utterance for each in unheard.values()])
    for (index, each), heard in zip(unheard.items(), answers, strict=True):
        try:
            results[index] = each.finish(raised(heard))
        except JegalError as error:
            results[index] = error
    return results


class _Unheard(NamedTuple):
    utterance: Utterance
    finish: Callable[[Heard], Speech]


def _opened_or_error(source: Source, transcriber: Transcriber) -> Speech | _Unheard | Exception:
    try:
        return _open_speech(source, transcriber)
    except Exception as error:
        if storage_fault(error):
            raise
        return error


def _open_speech(source: Source, transcriber: Transcriber) -> Speech | _Unheard:
    transcript = given_transcript(source)
    language = language_of(source, transcript)
    start, end = source.start or 0.0, source.end or math.inf
    if transcript and transcript.words is not None:
        words = [word for word in transcript.words if start <= middle(word) <= end]
        flag_long_words(words, source.name)
        return Speech(words, language)
    first = to_frames(start)
    audio = source_audio(source, first, None if source.end is None else to_frames(source.end))
    if audio is None:
        cues = cues_between(transcript.cues, start, end) if transcript else []
        return Speech(untimed_words(" ".join(cue.text for cue in cues)), language)
    if not transcript:
        return _Unheard(Utterance(audio, language), partial(_in_file_time, first / FRAME_RATE))
    aligner = TextAligner(source.name, transcriber, transcript.cues, language)

    def finish(heard: Heard) -> Speech:
        aligner.prepared = heard
        return Speech(aligner.stretch(audio, start, end), aligner.language)

    return _Unheard(aligner.first_attempt(audio, start, end), finish)


def _in_file_time(shift: float, heard: Heard) -> Speech:
    words, language = heard
    return Speech([Word(w.text, w.start + shift, w.end + shift) for w in words], language)


def why_no_words(source: Source, first: int, stop: int | None) -> str:
    """The reason that `find_speech` found none between these frames."""
    transcript = given_transcript(source)
    if transcript is not None and transcript.words is None:
        audio = source_audio(source, first, stop)
        if audio is not None and speech_seconds(audio):
            start, end = first / FRAME_RATE, (stop or math.inf) / FRAME_RATE
            has_text = cues_between(transcript.cues, start, end)
            return MISMATCH if has_text else "the transcript has no text for this speech"
    return "no speech was found"


def flag_long_words(words: Sequence[Word], name: str) -> None:
    """Aligners often stretch a word over the pause beside it, and so over other gestures."""
    long = [word for word in words if word.end - word.start > _longest_seconds(word.text)]
    if not long:
        return
    longest = sorted(long, key=lambda word: word.start - word.end)[:_NAMED_WORDS]
    named = ", ".join(
        f"{w.text!r} at {w.start:.2f} s lasts {w.end - w.start:.1f} s" for w in longest
    )
    others = f", and {len(long) - len(longest)} more" if len(long) > len(longest) else ""
    note_once(f"{name}: words this long probably hold a pause, so check them: {named}{others}.")


def _longest_seconds(text: str) -> float:
    """Generous for slow speech. A digit stands for a whole word."""
    spoken = sum(min(1.5, 1 + 0.05 * len(token)) for token in text.split())
    return spoken + 0.4 * sum(map(str.isdigit, text))


def untimed_words(text: str) -> list[Word]:
    return [Word(word, math.nan, math.nan) for word in split_words(text)]


def middle(word: Word) -> float:
    return (word.start + word.end) / 2
