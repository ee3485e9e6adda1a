"""The frozen text backbone."""

import string
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from jegal.errors import JegalError
from jegal.hub import fetch_model

MAX_TOKENS = 512
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def plain_form(word: str) -> str:
    """Lower case, without ASCII punctuation."""
    return word.lower().translate(_NO_PUNCTUATION) or word


class TextBackbone:
    """Not a Module: its weights stay in the model cache, out of checkpoints and optimisers."""

    def __init__(self, name: str, depth: int | None) -> None:
        self.name, self.depth = name, depth

    @cached_property
    def width(self) -> int:
        return int(self._load("AutoConfig").hidden_size)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._load("AutoTokenizer", add_prefix_space=True)

    @cached_property
    def _network(self) -> Any:
        # Loading draws random numbers, which must not disturb a seeded run.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            config = self._load("AutoConfig")
            if self.depth is not None:
                config.num_hidden_layers = min(self.depth, config.num_hidden_layers)
            return self._load("AutoModel", config=config).float().eval().requires_grad_(False)

    def _load(self, auto_class: str, **options: Any) -> Any:
        transformers = _transformers()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = fetch_model(self.name)
        try:
            return getattr(transformers, auto_class).from_pretrained(folder, **options)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise JegalError(f"{self.name} cannot be used as a text encoder: {cause}") from error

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
        if self._network.device != tokens.device:
            with torch.inference_mode(False):
                self._network.to(tokens.device)
        return self._network(input_ids=tokens, attention_mask=mask.long()).last_hidden_state


@cache
def _transformers() -> Any:
    """Slow to import, and gesture-only work never needs it."""
    import transformers

    # Loading any model imports scikit-learn, with pandas and scipy.stats, for one function that
    # only text generation calls. That import takes over a second, so it is put off until the call.
    with patch("transformers.utils.import_utils._sklearn_available", False, create=True):
        from transformers.generation import candidate_generator
    vars(candidate_generator).setdefault(
        "roc_curve", lambda *given: import_module("sklearn.metrics").roc_curve(*given)
    )
    return transformers


@cache
def text_backbone(name: str, depth: int | None = None) -> TextBackbone:
    """One copy in a process, however many models use it."""
    return TextBackbone(name, depth)
