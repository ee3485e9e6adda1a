"""The frozen language model that reads the text."""

import string
from collections.abc import Sequence
from functools import cache, cached_property

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from jegal.models.encoders import bert
from jegal.models.encoders.pretrained import Pretrained, move

MAX_TOKENS = 512
_REMEMBERED_WORDS = 100_000
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def plain_form(word: str) -> str:
    """Lower case, without ASCII punctuation."""
    return word.lower().translate(_NO_PUNCTUATION) or word


class LanguageModel:
    """Not a Module: its weights stay in the model cache, out of checkpoints and optimisers."""

    def __init__(self, name: str, depth: int | None, revision: str | None) -> None:
        self.source, self.depth = Pretrained(name, revision, "a text encoder"), depth
        self._known: dict[str, list[int]] = {}

    @cached_property
    def _bert_config(self) -> bert.BertConfig | None:
        return self.source.read(bert.read_config)

    @cached_property
    def width(self) -> int:
        return int((self._bert_config or self.source.load("AutoConfig")).hidden_size)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        config = self._bert_config
        tokenizer = self.source.read(bert.read_tokenizer, config) if config else None
        if tokenizer is None:
            tokenizer = self.source.load("AutoTokenizer", add_prefix_space=True).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """Those that open and those that close every sentence."""
        encoded = self._tokenizer.encode(["a"], is_pretokenized=True)
        inside = [place for place, word in enumerate(encoded.word_ids) if word is not None]
        return encoded.ids[: inside[0]], encoded.ids[inside[-1] + 1 :]

    @cached_property
    def _network(self) -> bert.Bert | nn.Module:
        plain = self._bert_config
        if plain and (network := self.source.read(bert.read_network, plain, self.depth)):
            return network
        config = self.source.load("AutoConfig")
        if self.depth is not None:
            config.num_hidden_layers = min(self.depth, config.num_hidden_layers)
        # The fused attention first looks for padding in the mask, which waits for a GPU.
        return self.source.network(config=config, attn_implementation="eager")

    def tokenize(self, sentences: Sequence[Sequence[str]]) -> list[tuple[list[int], list[int]]]:
        """For each sentence, its tokens and the word that each belongs to (-1 for none)."""
        return [self._tokenize(sentence) for sentence in sentences]

    def _tokenize(self, sentence: Sequence[str]) -> tuple[list[int], list[int]]:
        opening, closing = self._special_tokens
        pieces = [self._known.get(word) or self._word_tokens(word) for word in sentence]
        room = MAX_TOKENS - len(opening) - len(closing)
        tokens = [token for piece in pieces for token in piece][:room]
        words = [word for word, piece in enumerate(pieces) for _ in piece][:room]
        return opening + tokens + closing, [-1] * len(opening) + words + [-1] * len(closing)

    def _word_tokens(self, word: str) -> list[int]:
        """A tokenizer that is given words splits each alone, so the result can be remembered."""
        tokens = self._tokenizer.encode(
            [plain_form(word)], is_pretokenized=True, add_special_tokens=False
        ).ids
        if len(self._known) < _REMEMBERED_WORDS:
            self._known[word] = tokens
        return tokens

    @torch.no_grad()
    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Padded tokens [N, L] → the last layer [N, L, width]."""
        if isinstance(self._network, bert.Bert):
            return self._network(tokens, mask)
        network = move(self._network, tokens.device)
        return network(input_ids=tokens, attention_mask=mask.long()).last_hidden_state


@cache
def language_model(
    name: str, depth: int | None = None, revision: str | None = None
) -> LanguageModel:
    """One copy in a process, however many models use it."""
    return LanguageModel(name, depth, revision)
