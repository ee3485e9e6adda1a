"""The JSON of WhisperX, Whisper and whisper-timestamped."""

import json
import re
from dataclasses import replace
from typing import Any

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, NotATranscriptError, Transcript, are_words, timed_words
from jegal.transcripts.formats.tiers import SPOT_OUTPUT
from jegal.transcripts.speakers import is_chosen, spoken_by, with_speakers

_KEYS = ("segments", "word_segments", "words", "text")
_NOT_WHISPERS = "it has no `segments`, `words` or `text`, so it is not Whisper's JSON"
_TEXT_KEY = re.compile(r'"(?:segments|word_segments|words?|text)"')


def read_json(text: str, speaker: str | None) -> Transcript:
    document = _parse(text)
    if isinstance(document, list) and all(isinstance(entry, dict) for entry in document):
        document = {"segments": document}
    _check_kind(document)
    listed = [entry for key in _KEYS[:3] for entry in _entries(document, key)]
    words = [word for segment in listed for word in _entries(segment, "words")]
    if chosen := is_chosen(speaker, map(_speaker, listed + words)):
        document = _spoken_by(document, speaker)
    transcript = _read(document, None if chosen else speaker)
    doubt = SPOT_OUTPUT if any("verdict" in entry for entry in listed) else None
    return replace(transcript, has_tiers=transcript.has_tiers or chosen, doubt=doubt)


def _parse(text: str) -> Any:
    if not _TEXT_KEY.search(text) and text.count('":') > 10:  # also one object on each line
        raise NotATranscriptError(_NOT_WHISPERS)
    try:
        document = json.loads(text)
        if "\\ud" in text.lower():  # such an escape may be only half of a character
            json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise JegalError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise JegalError("it holds a broken character, or an endless number or nesting") from None
    return document


def _check_kind(document: Any) -> None:
    """Other tools use Whisper's keys too: for a count of words, or for segments of video."""
    if not isinstance(document, dict) or not document.keys() & set(_KEYS):
        raise NotATranscriptError(_NOT_WHISPERS)
    lists = [document[key] for key in _KEYS[:3] if isinstance(document.get(key), list)]
    entries = [entry for found in lists for entry in found]
    if any(isinstance(e, dict) and e.keys() & {"word", "words", "text"} for e in entries):
        return
    if entries or not (lists or isinstance(document.get("text"), str)):
        raise NotATranscriptError("its entries are not a list of objects with a `word` or `text`")


def _spoken_by(document: dict[str, Any], speaker: str | None) -> dict[str, Any]:
    """WhisperX names a speaker for each segment, and for each word that it could time."""
    segments = []
    for segment in _entries(document, "segments"):
        words = _entries(segment, "words")
        own = [word for word in words if (_speaker(word) or _speaker(segment)) == speaker]
        if own or (not words and _speaker(segment) == speaker):
            segments.append(segment | {"words": own})
    flat = {k: [w for w in _entries(document, k) if _speaker(w) == speaker] for k in _KEYS[1:3]}
    return {"language": document.get("language"), "segments": segments, **flat}


def _read(document: dict[str, Any], speaker: str | None) -> Transcript:
    language = document.get("language") if isinstance(document.get("language"), str) else None
    segments = _entries(document, "segments")
    if any(_entries(segment, "words") for segment in segments):
        return _read_segments(segments, language)
    if words := _entries(document, "word_segments") or _entries(document, "words"):
        return Transcript.of_words([_cue(word) for word in words], language)
    if segments:
        cues = [_cue(segment) for segment in segments]
        if "word" in segments[0] or are_words(cues):
            return Transcript.of_words(cues, language)
        return Transcript.of_cues(spoken_by(with_speakers(cues), speaker), language)
    if whole_text := document.get("text"):
        return Transcript.of_cues([Cue(str(whole_text))], language)
    return Transcript.of_words([], language)  # the recogniser heard nothing


def _read_segments(segments: list[dict[str, Any]], language: str | None) -> Transcript:
    entries: list[Cue] = []
    any_timed = False
    for segment in segments:
        whole = _cue({"text": "", **segment})
        words = [_cue(word) for word in _entries(segment, "words")]
        timed = any(word.start is not None for word in words)
        any_timed |= timed
        if timed and whole.start is not None and whole.end is not None:
            entries += [Cue(*word) for word in timed_words(words, whole.start, whole.end)]
        elif timed:
            entries += words
        else:  # alignment failed, or the segment is one number: its words share its time
            entries.append(whole._replace(text=whole.text or " ".join(w.text for w in words)))
    return (Transcript.of_words if any_timed else Transcript.of_cues)(entries, language)


def _entries(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = parent.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise JegalError(f"its `{key}` is not a list of objects, as Whisper writes it")
    return entries


def _cue(entry: dict[str, Any]) -> Cue:
    text = entry.get("word", entry.get("text"))
    if text is None:
        raise JegalError(f"an entry has no `word` or `text`: {json.dumps(entry)[:60]}")
    return Cue(str(text), _seconds(entry, "start"), _seconds(entry, "end"), _speaker(entry))


def _speaker(entry: dict[str, Any]) -> str | None:
    speaker = entry.get("speaker")
    return str(speaker) if isinstance(speaker, str | int) else None


def _seconds(entry: dict[str, Any], key: str) -> float | None:
    value = entry.get(key)
    if value is None or value != value:  # WhisperX writes NaN for what it could not align
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise JegalError(f"`{key}` is {value!r:.40}, which is not a number of seconds") from None
