"""Packing a batch gives what each clip would get alone."""

import numpy as np
import pytest
import torch

from jegal.corpus.samples import Sample
from jegal.media.mel import log_mel
from jegal.models.encoders.audio import MelEncoder, _mel_rows
from jegal.models.encoders.text import MAX_TOKENS, LanguageModel, plain_form
from jegal.models.inputs import pack_audio
from jegal.settings import ModelSettings


def packed_noise(lengths):
    rng = np.random.default_rng(0)
    sounds = [rng.integers(-999, 999, length, np.int16) for length in lengths]
    samples = [Sample(audio=sound, spans=np.array([[0, 1], [1, 9]])) for sound in sounds]
    return sounds, pack_audio(samples, range(0, 99, 2)[: len(sounds)], MelEncoder(ModelSettings()))


def test_the_log_mel_of_packed_clips_is_each_clips_own():
    sounds, batch = packed_noise([640, 1000, 96_000, 1279, 1920])
    each = _mel_rows(batch.rows, batch.clips).split(batch.clips.counts.tolist())
    for sound, rows in zip(sounds, each, strict=True):
        alone, columns = log_mel(torch.from_numpy(sound)), rows.flatten(0, 1)
        torch.testing.assert_close(columns[: len(alone), :-1], alone)
        assert columns[: len(alone), -1].all()
        assert not columns[len(alone) :].any()


def test_sound_is_packed_as_it_is_stored_and_each_word_gets_its_rows():
    _, batch = packed_noise([3 * 640, 640])
    assert (batch.rows.dtype, batch.rows.shape) == (torch.int16, (4, 640))
    assert (batch.frame.tolist(), batch.word.tolist()) == ([0, 1, 2, 3, 3], [0, 1, 1, 2, 3])


@pytest.mark.parametrize("repeats", [1, 200])
def test_remembered_words_give_the_tokenizers_own_tokens(text_encoder, repeats):
    language = LanguageModel(str(text_encoder), None, None)
    words = ["A", "big,", "naïve", "…", "", "New York", "大きい", "big"] * repeats
    wanted = language.source.load("AutoTokenizer", add_prefix_space=True)(
        list(map(plain_form, words)),
        is_split_into_words=True,
        truncation=True,
        max_length=MAX_TOKENS,
    )
    owners = [-1 if word is None else word for word in wanted.word_ids()]
    assert language.tokenize([words, words]) == [(wanted["input_ids"], owners)] * 2
