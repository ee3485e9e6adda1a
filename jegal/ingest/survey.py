"""A first, quick look at a source: what it is called in a corpus, and what work it needs."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import NamedTuple

from jegal.corpus.format import LABELS
from jegal.corpus.writing import Entry
from jegal.errors import JegalError
from jegal.ingest.arrays import read_motion
from jegal.ingest.source import Source, main_file
from jegal.ingest.speech import given_transcript, language_of
from jegal.media.clock import to_frames
from jegal.media.video import MediaInfo, probe
from jegal.settings import PreprocessSettings
from jegal.storage import Location
from jegal.words.languages import check_language

_SAMPLED_BYTES = 2**18


class Survey(NamedTuple):
    first: int
    stop: int | None  # where the user wants it to end
    expected_stop: int | None  # where it probably does; headers can be wrong
    timed: bool  # whether its words have times, or will have
    needs_speech_model: bool
    one_text: bool  # text with no times at all, which can be aligned only as a whole
    fingerprint: str
    wordless: bool = False  # it has no text, and none is wanted


def identify(source: Source) -> Entry:
    """The key follows what its tracks are made from, and not its folder or its labels."""
    facts, failure = {}, None
    for field in fields(source):
        value = getattr(source, field.name)
        if isinstance(value, Location):
            info = value.info()
            if not info.is_file:
                problem = "is a folder" if value.is_folder() else "does not exist"
                failure = failure or f"the {field.name} file {value} {problem}"
            value = (value.name, info.size, info.mtime_ns)
        if value is not None and field.name not in LABELS:
            facts[field.name] = value
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]
    place = [str(main_file(source)), source.start, source.end, source.tier, source.face]
    labels = source.speaker, source.recording or source.name, source.split
    return Entry(
        key, source.name, json.dumps(place), *labels, sorted(source.labels.items()), failure
    )


def identify_all(sources: Sequence[Source]) -> list[Entry]:
    """Refuses a recording whose speech would be credited to two speakers."""
    with ThreadPoolExecutor(16) as pool:  # on S3, each is a round trip
        entries = list(pool.map(identify, sources))
    first: dict[str, Entry] = {}
    for entry in entries:
        if first.setdefault(entry.source, entry) != entry:
            raise JegalError(
                f"{entry.video} is listed for two speakers with nothing to tell them apart: give "
                "each row its own start and end, face, tier or transcript"
            )
    return entries


def probe_source(source: Source) -> MediaInfo:
    """What its video and its sound file hold between them. A bad one is refused."""
    info = MediaInfo(has_video=False, has_audio=False, frames=None)
    if source.video:
        with source.video.local_copy() as path:
            info = probe(path)
        if not info.has_video:
            raise JegalError(f"{source.video.name}: the file has sound but no video")
    if source.audio:
        with source.audio.local_copy() as path:
            if not probe(path).has_audio:
                raise JegalError(f"{source.audio.name}: the file has no sound")
        info = replace(info, has_audio=True)
    return info


def survey(source: Source, settings: PreprocessSettings) -> Survey:
    """Raises whatever can be known to be wrong before the slow work starts."""
    media = probe_source(source)
    frames, has_audio = media.frames, media.has_audio
    if source.keypoints or source.features:
        frames = len(read_motion(main_file(source), keypoints=bool(source.keypoints)))
    transcript = given_transcript(source)
    if transcript is None and not has_audio:
        raise JegalError("it has no sound and no text, so there is nothing to pair gestures with")
    has_times = transcript is not None and transcript.words is not None
    wordless = transcript is None and settings.asr is None
    needs_speech_model = has_audio and not has_times and not wordless
    if needs_speech_model:
        check_language(language_of(source, transcript), settings.aligner)
    stop = None if source.end is None else to_frames(source.end)
    expected = min((end for end in (stop, frames) if end is not None), default=None)
    return Survey(
        first=to_frames(source.start or 0),
        stop=stop,
        expected_stop=expected,
        timed=has_times or has_audio,
        needs_speech_model=needs_speech_model,
        one_text=transcript is not None and any(cue.start is None for cue in transcript.cues),
        fingerprint=_fingerprint(source),
        wordless=wordless,
    )


def _fingerprint(source: Source) -> str:
    """Knows a stretch of a file again after it is copied, renamed or given another transcript."""
    with main_file(source).open() as file:
        sample = file.read_at(_SAMPLED_BYTES, max(0, file.size() - _SAMPLED_BYTES) // 2)
        facts = repr((file.size(), source.start, source.end, source.face)).encode()
    return hashlib.sha256(facts + sample).hexdigest()[:16]
