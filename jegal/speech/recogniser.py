"""What was said, from WhisperX: Whisper on each stretch of speech."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jegal.errors import JegalError
from jegal.media.clock import SAMPLE_RATE
from jegal.speech.quiet import loading_quietly
from jegal.speech.voice import as_float, speech_stretches
from jegal.speech.whisper_folder import whisper_folder
from jegal.transcripts.cues import Cue
from jegal.transcripts.text import is_spoken

with loading_quietly():
    from faster_whisper.tokenizer import Tokenizer
    from faster_whisper.transcribe import get_compression_ratio
    from whisperx import asr as whisperx_asr

# WhisperX brings SpeechBrain, whose lazy modules raise ImportError when asked for their file. That
# breaks any later code that looks through `sys.modules`, as test tools and reloaders do.
for _name, _module in list(sys.modules.items()):
    if _name.startswith("speechbrain."):
        vars(_module).setdefault("__file__", None)

_SOUND_DESCRIPTION = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*")


class _Whisper(whisperx_asr.WhisperModel):
    """Remembers its last encoding, which language detection and a second try both need again."""

    _last: tuple[np.ndarray, Any] | None = None

    def encode(self, features: np.ndarray) -> Any:
        if self._last is None or not np.array_equal(self._last[0], features):
            self._last = (features, super().encode(features))
        return self._last[1]


class Recogniser:
    def __init__(self, asr: str, device: str, threads: int) -> None:
        self._name = asr
        folder = str(whisper_folder(asr))
        with loading_quietly():
            # "auto" is the fastest that the device has: 8-bit weights on any recent one.
            self._whisper = _Whisper(folder, device, compute_type="auto", cpu_threads=threads)
            self._pipeline = whisperx_asr.load_model(
                folder,
                device,
                model=self._whisper,
                vad_model=speech_stretches,
                asr_options={"beam_size": 1},
            )

    def language_probabilities(
        self, audio: np.ndarray, stretches: list[tuple[int, int]]
    ) -> dict[str, float]:
        """From the longest stretch, since an opening greeting or jingle tells little."""
        if not self._whisper.model.is_multilingual:
            return {"en": 1.0}
        first, stop = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        encoded = self._whisper.encode(self._features(audio[first:stop]))
        (probabilities,) = self._whisper.model.detect_language(encoded)
        return {token.strip("<|>"): chance for token, chance in probabilities}

    def recognise(
        self, audio: np.ndarray, stretches: list[tuple[int, int]], language: str
    ) -> Iterator[Cue]:
        if language not in self._whisper.supported_languages:
            raise JegalError(
                f"{self._name} cannot transcribe the language {language!r}: give a transcript"
            )
        multilingual = self._whisper.model.is_multilingual
        tokenizer = Tokenizer(self._whisper.hf_tokenizer, multilingual, "transcribe", language)
        options = self._pipeline.options
        for first, stop in stretches:
            features = self._features(audio[first:stop])
            (text,) = self._whisper.generate_segment_batched(features, tokenizer, options)
            if get_compression_ratio(text) > options.compression_ratio_threshold:  # stuck in a loop
                careful = replace(options, beam_size=5, no_repeat_ngram_size=6)
                (text,) = self._whisper.generate_segment_batched(features, tokenizer, careful)
            text = " ".join(_SOUND_DESCRIPTION.sub(" ", text).split())
            if is_spoken(text):
                yield Cue(text, first / SAMPLE_RATE, stop / SAMPLE_RATE)

    def _features(self, sound: np.ndarray) -> np.ndarray:
        return self._pipeline.preprocess({"inputs": as_float(sound)})["inputs"][None].numpy()
