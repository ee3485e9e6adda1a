"""Timed words from sound, with or without its text. Importing this loads no network library."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jegal import hub
from jegal.errors import JegalError
from jegal.media.clock import SAMPLE_RATE
from jegal.speech.quiet import torch_threads
from jegal.speech.whisper_folder import whisper_folder
from jegal.transcripts.cues import Cue
from jegal.transcripts.languages import check_language, language_code, likeliest_language
from jegal.transcripts.word import Word

if TYPE_CHECKING:
    from jegal.speech.aligner import Aligner
    from jegal.speech.recogniser import Recogniser

__all__ = ["Transcriber", "check_language", "fetch_speech_models", "speech_seconds"]

_ALIGNERS_KEPT = 3  # each takes up to 4 GB, and a corpus may have a dozen languages


class Transcriber:
    """Each network is loaded when first needed, on a GPU if there is one.

    Audio is int16, mono, 16 kHz, and times are seconds from its start. A language that is not given
    is detected, and is None if nobody speaks.
    """

    def __init__(self, asr: str, aligner: str | None = None, threads: int = 1) -> None:
        self.asr = asr
        self.aligner = aligner
        self.threads = threads
        self._aligners: dict[str, Aligner] = {}

    def transcribe(self, audio: np.ndarray, language: str | None) -> tuple[list[Word], str | None]:
        """The words that Whisper hears, and their language."""
        language = self._checked(audio, language)
        stretches = _speech_stretches(audio)
        if not stretches:
            return [], language
        with torch_threads(self.threads):
            language = language or self._detect_language(audio, stretches)
            aligner = self._aligner_for(language)  # a missing one should not waste Whisper's work
            cues = self._recogniser.recognise(audio, stretches, language)
            words = [word for cue in cues for word in aligner.time_recognised(audio, cue, language)]
        return words, language

    def align(
        self, audio: np.ndarray, cues: list[Cue], language: str | None
    ) -> tuple[list[Word], str | None]:
        """The words of `cues` with their times, less any passage that is not spoken in `audio`."""
        language = self._checked(audio, language)
        stretches = _speech_stretches(audio)
        if not stretches or not cues:
            return [], language
        with torch_threads(self.threads):
            language = language or self._detect_language(audio, stretches)
            return self._aligner_for(language).find(audio, cues), language

    def find_offset(self, audio: np.ndarray, cues: list[Cue], language: str | None) -> float | None:
        """The seconds to add to the cues' times so that they fit `audio`, if that is clear."""
        language = self._checked(audio, language)
        stretches = _speech_stretches(audio)
        if not stretches or not cues:
            return None
        with torch_threads(self.threads):
            language = language or self._detect_language(audio, stretches)
            return self._aligner_for(language).find_offset(audio, stretches, cues)

    def _checked(self, audio: np.ndarray, language: str | None) -> str | None:
        if audio.dtype != np.int16 or audio.ndim != 1:
            raise JegalError(f"audio must be int16 and mono, not {audio.dtype} {audio.shape}")
        check_language(language, self.aligner)
        return language and language_code(language)

    def _detect_language(self, audio: np.ndarray, stretches: list[tuple[int, int]]) -> str:
        language = likeliest_language(self._recogniser.language_probabilities(audio, stretches))
        try:
            check_language(language, self.aligner)
        except JegalError as error:
            raise JegalError(
                f"{error}; if that language was wrongly detected, give the true one in a manifest"
            ) from None
        return language

    @cached_property
    def _device(self) -> str:
        import torch

        return "cuda" if torch.cuda.is_available() else "cpu"

    @cached_property
    def _recogniser(self) -> "Recogniser":
        from jegal.speech.recogniser import Recogniser

        return Recogniser(self.asr, self._device, self.threads)

    def _aligner_for(self, language: str) -> "Aligner":
        from jegal.speech.aligner import Aligner, default_aligner

        name = self.aligner or default_aligner(language)
        loaded = self._aligners.pop(name, None)
        try:
            self._aligners[name] = loaded or Aligner(name, self._device)
        except JegalError as error:
            raise JegalError(f"cannot time words in the language {language!r}: {error}") from error
        if len(self._aligners) > _ALIGNERS_KEPT:
            del self._aligners[next(iter(self._aligners))]  # the one unused for longest
        return self._aligners[name]


def fetch_speech_models(
    asr: str, languages: Sequence[str] = ("en",), aligner: str | None = None
) -> None:
    """Fill the cache, so that a `Transcriber` needs no connection for these languages."""
    for language in languages:
        check_language(language, aligner)
    whisper_folder(asr)
    for language in languages:
        from jegal.speech.aligner import default_aligner  # seconds to import, so only if needed

        hub.fetch_model(aligner or default_aligner(language_code(language)))


def speech_seconds(audio: np.ndarray) -> float:
    """For how long anybody speaks."""
    from jegal.speech.voice import voiced_spans

    return sum(stop - first for first, stop in voiced_spans(audio)) / SAMPLE_RATE


def _speech_stretches(audio: np.ndarray) -> list[tuple[int, int]]:
    from jegal.speech.voice import speech_stretches

    return speech_stretches(audio)
