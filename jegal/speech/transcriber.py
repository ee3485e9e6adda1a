"""Timed words from sound, with or without its text. Importing this loads no network library."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from jegal import hub
from jegal.errors import JegalError
from jegal.media.clock import SAMPLE_RATE
from jegal.speech.batches import batches
from jegal.speech.quiet import torch_threads
from jegal.speech.whisper_folder import whisper_folder
from jegal.transcripts.cues import Cue
from jegal.transcripts.languages import check_language, language_code, likeliest_language
from jegal.transcripts.text import is_spoken
from jegal.transcripts.word import Word

if TYPE_CHECKING:
    import torch

    from jegal.speech.aligner import Aligner
    from jegal.speech.recogniser import Recogniser

# One sound already keeps a CPU busy, so a batch there would only take more memory.
_BATCH_SIZES = {"cuda": 8, "cpu": 1}

T = TypeVar("T")
Heard = tuple[list[Word], str | None]  # the words and their language


class Utterance(NamedTuple):
    audio: np.ndarray
    language: str | None
    cues: Sequence[Cue] | None = None  # its text; None if Whisper is to find that


@dataclass
class _Progress:
    """What is known of one utterance so far."""

    audio: np.ndarray
    language: str | None
    cues: Sequence[Cue] | None
    stretches: list[tuple[int, int]] = field(default_factory=list)  # of speech, in samples
    texts: dict[tuple[int, int], str] = field(default_factory=dict)  # by stretch, from Whisper
    words: list[Word] = field(default_factory=list)
    error: JegalError | None = None

    @property
    def longest(self) -> tuple[int, int]:
        return max(self.stretches, key=lambda stretch: stretch[1] - stretch[0])

    def sound(self, stretch: tuple[int, int]) -> np.ndarray:
        return self.audio[slice(*stretch)]


class Transcriber:
    """Each network is loaded when first needed, by default on a GPU if there is one.

    Audio is int16, mono, 16 kHz, and times are seconds from its start. A language that is not given
    is detected, and is None if nobody speaks.
    """

    def __init__(
        self,
        asr: str,
        aligner: str | None = None,
        threads: int = 1,
        device: "torch.device | None" = None,
        batch_size: int | None = None,
    ) -> None:
        self.asr = asr
        self.aligner = aligner
        self.threads = threads
        self._chosen_device, self._chosen_batch_size = device, batch_size
        self._loaded_aligner: Aligner | None = None

    def transcribe(self, audio: np.ndarray, language: str | None) -> Heard:
        """The words that Whisper hears, and their language."""
        return raised(*self.hear_all([Utterance(audio, language)]))

    def align(self, audio: np.ndarray, cues: list[Cue], language: str | None) -> Heard:
        """The words of `cues` with their times, less any passage that is not spoken in `audio`."""
        return raised(*self.hear_all([Utterance(audio, language, cues)]))

    def hear_all(self, utterances: Sequence[Utterance]) -> list[Heard | JegalError]:
        """`transcribe` or `align` each of them. They share the networks' batches."""
        everyone = [self._begin(utterance) for utterance in utterances]
        if speaking := [each for each in everyone if each.stretches]:
            with torch_threads(self.threads):
                # A batch at a time, so that detection and recognition share Whisper's encoding.
                for batch in batches(speaking, self._batch_size):
                    self._detect_languages([each for each in batch if each.language is None])
                    for language, group in _by_language(e for e in batch if e.cues is None):
                        with _blaming(*group):
                            self._recognise(group, language)
                for language, group in _by_language(speaking):
                    with _blaming(*group):
                        self._time_words(group, language)
        return [each.error or (each.words, each.language) for each in everyone]

    def find_offset(self, audio: np.ndarray, cues: list[Cue], language: str | None) -> float | None:
        """The seconds to add to the cues' times so that they fit `audio`, if that is clear."""
        progress = self._begin(Utterance(audio, language, cues))
        raised(progress.error)
        if not progress.stretches:
            return None
        with torch_threads(self.threads):
            self._detect_languages([] if language else [progress])
            aligner = self._aligner_for(str(raised(progress.error or progress.language)))
            return aligner.find_offset(audio, progress.stretches, cues)

    def _begin(self, utterance: Utterance) -> _Progress:
        (audio, language, cues), progress = utterance, _Progress(*utterance)
        with _blaming(progress):
            if audio.dtype != np.int16 or audio.ndim != 1:
                raise JegalError(f"audio must be int16 and mono, not {audio.dtype} {audio.shape}")
            check_language(language, self.aligner)
            progress.language = language_code(language) if language else None
            progress.stretches = _speech_stretches(audio) if cues is None or cues else []
        return progress

    def _detect_languages(self, batch: list[_Progress]) -> None:
        """From the longest stretch, since an opening greeting or jingle tells little."""
        if not batch:
            return
        with _blaming(*batch):
            sounds = [each.sound(each.longest) for each in batch]
            detected = self._recogniser.language_probabilities(sounds)
            for each, probabilities in zip(batch, detected, strict=True):
                each.language = likeliest_language(probabilities)
                try:
                    check_language(each.language, self.aligner)
                except JegalError as error:
                    each.error = JegalError(
                        f"{error}; if that language was wrongly detected, give the true one in a "
                        "manifest"
                    )

    def _recognise(self, group: list[_Progress], language: str) -> None:
        self._recogniser.check_language(language)
        self._fetch_aligner(language)  # a missing one should not waste Whisper's work
        waiting = [(each, stretch) for each in group for stretch in each.stretches]
        waiting.sort(key=lambda pair: pair[1] != pair[0].longest)  # first those just encoded
        for batch in batches(waiting, self._batch_size):
            texts = self._recogniser.recognise([e.sound(stretch) for e, stretch in batch], language)
            for (each, stretch), text in zip(batch, texts, strict=True):
                if is_spoken(text):
                    each.texts[stretch] = text

    def _time_words(self, group: list[_Progress], language: str) -> None:
        from jegal.speech.aligner import shifted

        aligner = self._aligner_for(language)
        recognised = [(each, stretch) for each in group for stretch in sorted(each.texts)]
        passages = [(each.sound(stretch), each.texts[stretch]) for each, stretch in recognised]
        timed = aligner.time_recognised(passages, language)
        for (each, (first, _)), words in zip(recognised, timed, strict=True):
            each.words += shifted(words, first / SAMPLE_RATE)

        for each in group:
            with _blaming(each):
                aligner.check_script(each.cues or [])
        written = [each for each in group if each.cues and not each.error]
        found = aligner.find([(each.audio, each.cues or []) for each in written])
        for each, words in zip(written, found, strict=True):
            each.words = words

    @cached_property
    def _device(self) -> "torch.device":
        import torch

        device = self._chosen_device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
        return device if device.type == "cuda" else torch.device("cpu")  # Whisper runs on no other

    @property
    def _batch_size(self) -> int:
        return self._chosen_batch_size or _BATCH_SIZES[self._device.type]

    @cached_property
    def _recogniser(self) -> "Recogniser":
        from jegal.speech.recogniser import Recogniser

        return Recogniser(self.asr, self._device, self.threads)

    def _fetch_aligner(self, language: str) -> None:
        name = self._aligner_name(language)
        if self._loaded_aligner is None or self._loaded_aligner.name != name:
            with _naming(language):
                hub.fetch_model(name)

    def _aligner_for(self, language: str) -> "Aligner":
        """Only one is in memory at a time, since most take over a gigabyte."""
        from jegal.speech.aligner import Aligner

        name = self._aligner_name(language)
        if self._loaded_aligner is None or self._loaded_aligner.name != name:
            self._loaded_aligner = None
            with _naming(language):
                self._loaded_aligner = Aligner(name, self._device, self._batch_size)
        return self._loaded_aligner

    def _aligner_name(self, language: str) -> str:
        from jegal.speech.aligner import default_aligner

        return self.aligner or default_aligner(language)


def raised(result: T | Exception) -> T:
    if isinstance(result, Exception):
        raise result
    return result


def _by_language(utterances: Iterable[_Progress]) -> list[tuple[str, list[_Progress]]]:
    groups = defaultdict(list)
    for each in utterances:
        if each.language and not each.error:
            groups[each.language].append(each)
    return list(groups.items())


@contextmanager
def _blaming(*utterances: _Progress) -> Iterator[None]:
    """A mistake in the block costs these utterances, and no others."""
    try:
        yield
    except JegalError as error:
        for each in utterances:
            each.error = error


@contextmanager
def _naming(language: str) -> Iterator[None]:
    try:
        yield
    except JegalError as error:
        raise JegalError(f"cannot time words in the language {language!r}: {error}") from error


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
