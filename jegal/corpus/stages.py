"""Preprocessing's slow stages. Each leaves a file, so that a killed run loses little."""

import json
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain

from jegal.corpus.cutting import Cutter, Part
from jegal.corpus.format import tracks_file
from jegal.corpus.writing import read_contents, stored_layout, write_tracks
from jegal.media.clock import FRAME_RATE
from jegal.recordings.speech import Speech, find_speech
from jegal.settings import DEFAULT_ASR, PreprocessSettings
from jegal.speech.transcriber import Transcriber
from jegal.storage import Location
from jegal.transcripts.word import Word

_CONTEXT_SECONDS = 10  # heard beyond a part's borders, so that no word is cut in two


def staging(root: Location, key: str = "") -> Location:
    return root / f"staging/{key}"


def speech_file(root: Location, part: Part) -> Location:
    return staging(root, part.key) / f"{part.for_speech.first}.json"


def part_file(root: Location, part: Part) -> Location:
    """A source of one part is finished as soon as that part is."""
    if (part.first, part.stop) == (part.probe.first, part.probe.stop):
        return tracks_file(root, part.key)
    return staging(root, part.key) / f"{part.first}.parquet"


class Stages:
    """One for each worker. A network is loaded when a stage first needs it."""

    def __init__(self, root: Location, settings: PreprocessSettings) -> None:
        self._root = root
        self._transcriber = Transcriber(settings.asr or DEFAULT_ASR, settings.aligner)
        self._cutter = Cutter(settings, stored_layout(root))
        # A long recording's parts share one transcript.
        self._given_speech = lru_cache(4)(partial(find_speech, transcriber=self._transcriber))

    def find_words(self, part: Part) -> None:
        source = part.source
        if part.first > part.probe.first:
            source = replace(
                source, start=max(source.start or 0, part.first / FRAME_RATE - _CONTEXT_SECONDS)
            )
        if part.stop is not None and part.stop != part.probe.stop:
            source = replace(source, end=part.stop / FRAME_RATE + _CONTEXT_SECONDS)
        speech = find_speech(source, self._transcriber)
        speech_file(self._root, part).write_bytes(json.dumps(speech).encode())

    def find_tracks(self, part: Part) -> None:
        if part.probe.wordless:
            speech = Speech([], part.source.language)
        elif part.probe.needs_speech_model:
            words, language = json.loads(speech_file(self._root, part).read_bytes())
            speech = Speech([Word(*word) for word in words], language)
        else:
            speech = self._given_speech(part.source)
        write_tracks(part_file(self._root, part), self._cutter.cut(part, speech))

    def join(self, parts: list[Part]) -> None:
        contents = (read_contents(part_file(self._root, part)) for part in parts)
        write_tracks(tracks_file(self._root, parts[0].key), chain.from_iterable(contents))
