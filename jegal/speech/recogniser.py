"""What was said, from WhisperX: Whisper on each stretch of speech."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from jegal.errors import JegalError
from jegal.speech.quiet import loading_quietly
from jegal.speech.voice import as_float, speech_stretches
from jegal.speech.whisper_folder import whisper_folder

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
    """Each call is one batch of sounds, none longer than 30 s. Whisper pads each to that length."""

    def __init__(self, asr: str, device: torch.device, threads: int) -> None:
        self._name = asr
        folder = str(whisper_folder(asr))
        with loading_quietly():
            # "auto" is the fastest that the device has: 8-bit weights on any recent one.
            self._whisper = _Whisper(
                folder, device.type, device.index or 0, compute_type="auto", cpu_threads=threads
            )
            self._pipeline = whisperx_asr.load_model(
                folder,
                device.type,
                model=self._whisper,
                vad_model=speech_stretches,
                asr_options={"beam_size": 1},
            )

    def language_probabilities(self, sounds: Sequence[np.ndarray]) -> list[dict[str, float]]:
        if not self._whisper.model.is_multilingual:
            return [{"en": 1.0} for _ in sounds]
        detected = self._whisper.model.detect_language(self._whisper.encode(self._features(sounds)))
        return [{token.strip("<|>"): chance for token, chance in each} for each in detected]

    def check_language(self, language: str) -> None:
        if language not in self._whisper.supported_languages:
            raise JegalError(
                f"{self._name} cannot transcribe the language {language!r}: give a transcript"
            )

    def recognise(self, sounds: Sequence[np.ndarray], language: str) -> list[str]:
        multilingual = self._whisper.model.is_multilingual
        tokenizer = Tokenizer(self._whisper.hf_tokenizer, multilingual, "transcribe", language)
        options, features = self._pipeline.options, self._features(sounds)
        careful = replace(options, beam_size=5, no_repeat_ngram_size=6)
        texts = self._whisper.generate_segment_batched(features, tokenizer, options)
        for row, text in enumerate(texts):
            if get_compression_ratio(text) > options.compression_ratio_threshold:  # stuck in a loop
                own = features[row : row + 1]
                (texts[row],) = self._whisper.generate_segment_batched(own, tokenizer, careful)
        return [" ".join(_SOUND_DESCRIPTION.sub(" ", text).split()) for text in texts]

    def _features(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        prepared = (self._pipeline.preprocess({"inputs": as_float(sound)}) for sound in sounds)
        return np.stack([each["inputs"].numpy() for each in prepared])
