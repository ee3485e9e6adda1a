"""Word vectors for `strokes.find_strokes`: each word by itself, out of its sentence.

In a sentence, a word's vector takes on its neighbours' meaning, and so matches their gestures too.
"""

from collections.abc import Sequence

import numpy as np

from jegal.corpus.samples import Sample
from jegal.inference.encoder import ArrayEncoder
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.transcripts.word import Word, word_spans

_AUDIO_CONTEXT_FRAMES = 8
_WORDS_AT_ONCE = 128
# Common words of every kind. They set the unit of a score, so changing them changes every score.
_REFERENCE = """about after again all always around away back because before between child come down
enough everything far few first give go good grow hand here high house huge idea inside it know last
little long money move never new next no nothing now of only over people really same say she take
that the thing think three through time together turn under we whole""".split()  # noqa: SIM905


def embed_alone(
    encoder: ArrayEncoder, words: Sequence[Word], audio: np.ndarray | None = None, first: int = 0
) -> np.ndarray:
    """Unit vectors [W, width] of the words' text, and of their sound if given.

    `audio` starts at frame `first`. With it, a stressed word also matches the beat that marks it.
    """

    def sample(word: Word, span: np.ndarray) -> Sample:
        begin, end = max(0, span[0] - _AUDIO_CONTEXT_FRAMES), span[1] + _AUDIO_CONTEXT_FRAMES
        if audio is None or span[1] * SAMPLES_PER_FRAME > len(audio):
            return Sample(spans=span[None] - begin, text=[word.text])
        sound = audio[begin * SAMPLES_PER_FRAME : end * SAMPLES_PER_FRAME]
        return Sample(spans=span[None] - begin, text=[word.text], audio=sound)

    samples = list(map(sample, words, word_spans(words, first)))
    vectors = [np.zeros((0, encoder.network.settings.width), np.float32)]
    for done in range(0, len(samples), _WORDS_AT_ONCE):
        vectors += encoder.contents(samples[done : done + _WORDS_AT_ONCE])
    return np.concatenate(vectors)


def reference_words(encoder: ArrayEncoder) -> np.ndarray:
    """Unit vectors [R, width] of a fixed list of words."""
    return embed_alone(encoder, [Word(text, 0, 0) for text in _REFERENCE])
