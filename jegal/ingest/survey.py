"""A first, quick look at a source: what it is called in a corpus, and what work it needs."""

import hashlib
import json
from dataclasses import fields
from typing import NamedTuple

from jegal.corpus.writing import Entry
from jegal.errors import JegalError
from jegal.ingest.arrays import read_motion
from jegal.ingest.source import Source
from jegal.ingest.speech import given_transcript, language_of
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.media.video import probe
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.words.languages import check_language


class Survey(NamedTuple):
    first: int
    stop: int | None  # where the user wants it to end
    expected_stop: int | None  # where it probably does; headers can be wrong
    has_audio: bool
    timed: bool  # whether its words have times, or will have
    needs_speech_model: bool

    @property
    def seconds(self) -> float:
        """For progress and time limits. An unknown length counts as an hour."""
        if self.expected_stop is None:
            return 3600.0
        return max(1, self.expected_stop - self.first) / FRAME_RATE


def main_file(source: Source) -> Location:
    file = source.keypoints or source.features or source.video
    assert file is not None
    return file


def identify(source: Source) -> Entry:
    """The source's key changes when its files or its manifest row do, but not when it moves."""
    facts, failure = {}, None
    for field in fields(source):
        value = getattr(source, field.name)
        if isinstance(value, Location):
            info = value.info()
            if not info.is_file:
                failure = failure or f"the {field.name} file {value} does not exist"
            value = (value.name, info.size, info.mtime_ns)
        if value not in (None, {}):
            facts[field.name] = value
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]
    place = [str(main_file(source)), source.start, source.end, source.tier, source.face]
    return Entry(key, source.name, json.dumps(place), failure)


def survey(source: Source, settings: PreprocessSettings) -> Survey:
    """Raises whatever can be known to be wrong before the slow work starts."""
    frames, has_audio = None, False
    if source.video:
        with source.video.local_copy() as path:
            info = probe(path)
        if not info.has_video:
            raise JegalError(f"{source.video.name}: the file has sound but no video")
        frames, has_audio = info.frames, info.has_audio
    if source.keypoints or source.features:
        frames = len(read_motion(main_file(source), keypoints=bool(source.keypoints)))
    if source.audio:
        with source.audio.local_copy() as path:
            if not (has_audio := probe(path).has_audio):
                raise JegalError(f"{source.audio.name}: the file has no sound")
    transcript = given_transcript(source)
    if transcript is None and not has_audio:
        raise JegalError("it has no sound and no text, so there is nothing to pair gestures with")
    has_times = transcript is not None and transcript.words is not None
    needs_speech_model = has_audio and not has_times
    if needs_speech_model:
        check_language(language_of(source, transcript), settings.aligner)
    stop = None if source.end is None else to_frames(source.end)
    expected = min((end for end in (stop, frames) if end is not None), default=None)
    timed = has_times or has_audio
    return Survey(
        to_frames(source.start or 0), stop, expected, has_audio, timed, needs_speech_model
    )
