"""The JSON of WhisperX, Whisper and whisper-timestamped."""

import json
from typing import Any

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, Transcript, timed_words


def read_json(text: str) -> Transcript:
    try:
        document = json.loads(text)
        if "\\ud" in text.lower():  # such an escape may be only half of a character
            json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise JegalError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise JegalError("it holds a broken character, or an endless number or nesting") from None
    if isinstance(document, list):
        document = {"segments": document}
    if not isinstance(document, dict) or not document.keys() & {
        "segments", "word_segments", "words", "text",
    }:  # fmt: skip
        raise JegalError("it has no `segments`, `words` or `text`, so it is not Whisper's JSON")
    language = document.get("language") if isinstance(document.get("language"), str) else None
    segments = _entries(document, "segments")
    if any(_entries(segment, "words") for segment in segments):
        return _read_segments(segments, language)
    if words := _entries(document, "word_segments") or _entries(document, "words"):
        return Transcript.of_words([_cue(word) for word in words], language)
    if segments:
        read = Transcript.of_words if "word" in segments[0] else Transcript.of_either
        return read([_cue(segment) for segment in segments], language)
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
    return Cue(str(text), _seconds(entry, "start"), _seconds(entry, "end"))


def _seconds(entry: dict[str, Any], key: str) -> float | None:
    value = entry.get(key)
    if value is None or value != value:  # WhisperX writes NaN for what it could not align
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise JegalError(f"`{key}` is {value!r}, which is not a number of seconds") from None
