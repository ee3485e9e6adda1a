"""Word embeddings of text, of sound, or of both."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from jegal.corpus.samples import Sample
from jegal.errors import JegalError
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.windows import word_windows
from jegal.media.clock import SAMPLE_RATE, SAMPLES_PER_FRAME
from jegal.transcripts.word import Word, word_spans

_AUDIO_CONTEXT_FRAMES = 8  # exceeds the audio CNN's receptive field, so cutting the sound is exact
_UNTIMED_WORD_FRAMES = 8  # the assumed length of an untimed word, for dividing into windows
_WINDOWS_AT_ONCE = 4
_OVERRUN_SECONDS = 1.0  # aligners run a little past the end; more means the wrong file


def embed_words(
    encoder: ArrayEncoder,
    words: Sequence[Word],
    audio: np.ndarray | None,
    text: bool,
    first: int = 0,
) -> np.ndarray:
    """Unit vectors [W, width]. `audio` starts at frame `first`; without `text` it is used alone."""
    if not words:
        return np.zeros((0, encoder.network.settings.width), np.float32)
    if math.isnan(words[0].start):
        spans = _UNTIMED_WORD_FRAMES * (np.arange(len(words))[:, None] + [0, 1])
    else:
        frames = None if audio is None else _checked_frames(audio, words, first)
        spans = word_spans(words, first, frames)
    order = spans[:, 0].argsort(kind="stable")
    spans, texts = spans[order], [words[index].text for index in order]

    def sample(window: slice) -> Sample:
        begin = max(0, spans[window, 0].min() - _AUDIO_CONTEXT_FRAMES)
        end = spans[window, 1].max() + _AUDIO_CONTEXT_FRAMES
        sample_range = slice(begin * SAMPLES_PER_FRAME, end * SAMPLES_PER_FRAME)
        return Sample(
            spans=spans[window] - begin,
            text=texts[window] if text else None,
            audio=None if audio is None else audio[sample_range],
        )

    settings = encoder.network.settings
    windows, kept = word_windows(spans, settings.window_frames, settings.window_words), []
    while batch := list(islice(windows, _WINDOWS_AT_ONCE)):
        embedded = encoder.contents([sample(window) for window, _ in batch])
        kept += [vectors[middle] for vectors, (_, middle) in zip(embedded, batch, strict=True)]
    return np.concatenate(kept)[order.argsort()]


def _checked_frames(audio: np.ndarray, words: Sequence[Word], first: int) -> int:
    seconds = (first * SAMPLES_PER_FRAME + len(audio)) / SAMPLE_RATE
    last = max(words, key=lambda word: word.start)
    if last.start > seconds + _OVERRUN_SECONDS:
        raise JegalError(
            f"the word {last.text!r} starts at {last.start:.1f} s, but the sound ends at "
            f"{seconds:.1f} s: are they of one recording, with times in seconds?"
        )
    return max(1, -(-len(audio) // SAMPLES_PER_FRAME))
