"""Probe a source quickly, to plan the work that it needs."""

import json
from dataclasses import replace
from typing import NamedTuple

from jegal.corpus.identity import fingerprint
from jegal.errors import JegalError
from jegal.keypoints.layouts import Layout
from jegal.media.clock import to_frames
from jegal.recordings.recording import Recording, View
from jegal.recordings.source import Source
from jegal.recordings.speech import given_transcript, language_of
from jegal.settings import PreprocessSettings
from jegal.transcripts.cues import Cue, Transcript
from jegal.transcripts.languages import check_language
from jegal.transcripts.word import Word

_CARRIED_BYTES = 2048  # some 70 timed words, as the driver holds this for each source


class ProbeResult(NamedTuple):
    first: int
    stop: int | None  # where the user wants it to end
    expected_stop: int | None  # where it probably does; headers can be wrong
    timed: bool  # whether its words have times, or will have
    needs_speech_model: bool
    one_text: bool  # text with no times at all, which can be aligned only as a whole
    fingerprint: str
    transcribed: bool = False  # it has no text, and the recogniser will find one
    wordless: bool = False  # it has no text, and none is wanted
    transcript: str | None = None  # as JSON, if it is short and would cost a request to read again


def probe_for_corpus(source: Source, settings: PreprocessSettings, layout: Layout) -> ProbeResult:
    """Raises any error that can be found before the slow work starts."""
    recording = Recording(source, View(settings.hands, layout))
    recording.check_transcript()
    frames, has_audio = recording.expected_frames, recording.has_audio
    transcript = given_transcript(source)
    if transcript is None and not has_audio:
        raise JegalError("it has no sound and no text, so there is nothing to pair gestures with")
    has_times = transcript is not None and transcript.words is not None
    if not has_times and recording.is_silent():
        raise JegalError("its sound is silent throughout: give the right sound file or channel")
    recording.warn_if_silent()
    wordless = transcript is None and settings.asr is None
    needs_speech_model = has_audio and not has_times and not wordless
    if needs_speech_model:
        check_language(language_of(source, transcript), settings.aligner)
    stop = None if source.end is None else to_frames(source.end)
    expected = min((end for end in (stop, frames) if end is not None), default=None)
    return ProbeResult(
        first=to_frames(source.start or 0),
        stop=stop,
        expected_stop=expected,
        timed=has_times or has_audio,
        needs_speech_model=needs_speech_model,
        one_text=transcript is not None and any(cue.start is None for cue in transcript.cues),
        fingerprint=fingerprint(source),
        transcribed=needs_speech_model and transcript is None,
        wordless=wordless,
        transcript=_to_carry(source, transcript),
    )


def with_carried_transcript(source: Source, probe: ProbeResult) -> Source:
    """`source` with the transcript that its probe carries, if any, in place of the file."""
    if probe.transcript is None:
        return source
    timed, entries, language = json.loads(probe.transcript)
    words = [Word(*entry) for entry in entries] if timed else None
    parsed = Transcript(words, [Cue(*entry) for entry in entries], language)
    return replace(source, parsed_transcript=parsed)


def _to_carry(source: Source, transcript: Transcript | None) -> str | None:
    if not (transcript and source.transcript) or source.transcript.is_local:
        return None
    timed = transcript.words is not None
    content = json.dumps(
        [timed, transcript.words if timed else transcript.cues, transcript.language]
    )
    return content if len(content) <= _CARRIED_BYTES else None
