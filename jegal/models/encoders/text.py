"""The frozen language model that reads the text."""

import string
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from jegal.models.encoders.pretrained import Pretrained, move

MAX_TOKENS = 512
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def plain_form(word: str) -> str:
    """Lower case, without ASCII punctuation."""
    return word.lower().translate(_NO_PUNCTUATION) or word


class LanguageModel:
    """Not a Module: its weights stay in the model cache, out of checkpoints and optimisers."""

    def __init__(self, name: str, depth: int | None, revision: str | None) -> None:
        self.source, self.depth = Pretrained(name, revision, "a text encoder"), depth

    @cached_property
    def width(self) -> int:
        return int(self.source.load("AutoConfig").hidden_size)

    @cached_property
    def _tokenizer(self) -> Any:
        return self.source.load("AutoTokenizer", add_prefix_space=True)

    @cached_property
    def _network(self) -> Any:
        config = self.source.load("AutoConfig")
        if self.depth is not None:
            config.num_hidden_layers = min(self.depth, config.num_hidden_layers)
        return self.source.network(config=config)

    def tokenize(self, sentences: Sequence[Sequence[str]]) -> list[tuple[list[int], list[int]]]:
        """For each sentence, its tokens and the word that each belongs to (-1 for none)."""
        if not sentences:
            return []
        words = [[plain_form(word) for word in sentence] for sentence in sentences]
        encoded = self._tokenizer(
            words, is_split_into_words=True, truncation=True, max_length=MAX_TOKENS
        )
        return [
            (tokens, [-1 if word is None else word for word in encoded.word_ids(index)])
            for index, tokens in enumerate(encoded["input_ids"])
        ]

    @torch.no_grad()
    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Padded tokens [N, L] → the last layer [N, L, width]."""
        network = move(self._network, tokens.device)
        return network(input_ids=tokens, attention_mask=mask.long()).last_hidden_state


@cache
def language_model(
    name: str, depth: int | None = None, revision: str | None = None
) -> LanguageModel:
    """One copy in a process, however many models use it."""
    return LanguageModel(name, depth, revision)
