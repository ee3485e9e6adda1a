"""BERT and XLM-RoBERTa, read from their files without transformers, which takes seconds to import.

Each reader returns None for anything but the plain case, which is then left to transformers.
"""

import json
import math
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

_TABLES = ("word", "token_type", "position")
_LAYER_MODULES = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)


class BertConfig(BaseModel):
    """The keys of config.json that decide the output, with the values that `Bert` handles."""

    model_type: Literal["bert", "xlm-roberta"]
    hidden_act: Literal["gelu"]
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    quantization_config: None = None
    tokenizer_class: None = None
    pad_token_id: int
    hidden_size: int
    num_attention_heads: int
    num_hidden_layers: int
    layer_norm_eps: float


def read_config(folder: Path) -> BertConfig | None:
    try:
        return BertConfig.model_validate_json((folder / "config.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def read_tokenizer(folder: Path, config: BertConfig) -> Tokenizer | None:
    """tokenizer.json, unless the files beside it make transformers change it."""
    if not (folder / "tokenizer.json").exists():
        return None
    options = _optional_json(folder / "tokenizer_config.json")
    usual = "BertTokenizer" if config.model_type == "bert" else "XLMRobertaTokenizer"
    if options.get("tokenizer_class") not in (None, usual, f"{usual}Fast"):
        return None
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if config.model_type == "bert":
        wanted = {
            "lowercase": options.get("do_lower_case", True),
            "strip_accents": options.get("strip_accents"),
            "handle_chinese_chars": options.get("tokenize_chinese_chars", True),
        }
        if any(getattr(tokenizer.normalizer, key, ...) != wanted[key] for key in wanted):
            return None
    added = {token["content"] for token in options.get("added_tokens_decoder", {}).values()}
    added |= _optional_json(folder / "added_tokens.json").keys()
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    return tokenizer if added <= known else None


def _optional_json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}


@torch.inference_mode(False)  # or its weights could never be used outside that mode
def read_network(folder: Path, config: BertConfig, depth: int | None) -> "Bert | None":
    """The first `depth` layers. The file is mapped into memory, so only what is used is read."""
    if not (folder / "model.safetensors").exists():
        return None
    stored = {
        name.removeprefix("bert.").removeprefix("roberta."): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    layers = [f"encoder.layer.{number}" for number in range(config.num_hidden_layers)[:depth]]
    modules = ["embeddings.LayerNorm", *(f"{a}.{b}" for a in layers for b in _LAYER_MODULES)]
    names = [f"{module}.{part}" for module in modules for part in ("weight", "bias")]
    names += [f"embeddings.{table}_embeddings.weight" for table in _TABLES]
    if not stored.keys() >= set(names):
        return None
    return Bert(config, layers, {name: stored[name].float() for name in names})


class Bert:
    """A frozen network. It computes in the order of transformers 4.57, and so rounds alike."""

    def __init__(self, config: BertConfig, layers: list[str], weights: dict[str, Tensor]) -> None:
        self._config, self._layers, self._weights = config, layers, weights
        self._device = torch.device("cpu")

    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Padded tokens [N, L], and which are real → the last layer [N, L, width]."""
        if tokens.device != self._device:
            with torch.inference_mode(False):
                self._weights = {name: w.to(tokens.device) for name, w in self._weights.items()}
            self._device = tokens.device
        hidden = self._embed(tokens)
        bias = ~mask.bool()[:, None, None] * torch.finfo(torch.float32).min
        for layer in self._layers:
            attended = self._attend(f"{layer}.attention.self", hidden, bias)
            hidden = self._add(f"{layer}.attention.output", attended, hidden)
            expanded = functional.gelu(self._linear(f"{layer}.intermediate.dense", hidden))
            hidden = self._add(f"{layer}.output", expanded, hidden)
        return hidden

    def _embed(self, tokens: Tensor) -> Tensor:
        places = torch.arange(tokens.shape[1], device=tokens.device)
        if self._config.model_type == "xlm-roberta":  # which counts on from the padding token's id
            counted = tokens != self._config.pad_token_id
            places = counted.cumsum(1) * counted + self._config.pad_token_id
        words, types, positions = (
            self._weights[f"embeddings.{t}_embeddings.weight"] for t in _TABLES
        )
        return self._norm("embeddings.LayerNorm", words[tokens] + types[0] + positions[places])

    def _attend(self, module: str, hidden: Tensor, bias: Tensor) -> Tensor:
        head_width = self._config.hidden_size // self._config.num_attention_heads
        query, key, value = (
            self._linear(f"{module}.{name}", hidden).unflatten(2, (-1, head_width)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.mT / math.sqrt(head_width) + bias
        return (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)

    def _add(self, module: str, update: Tensor, residual: Tensor) -> Tensor:
        return self._norm(f"{module}.LayerNorm", self._linear(f"{module}.dense", update) + residual)

    def _linear(self, module: str, rows: Tensor) -> Tensor:
        return functional.linear(rows, *self._parameters(module))

    def _norm(self, module: str, rows: Tensor) -> Tensor:
        weight, bias = self._parameters(module)
        return functional.layer_norm(rows, weight.shape, weight, bias, self._config.layer_norm_eps)

    def _parameters(self, module: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{module}.weight"], self._weights[f"{module}.bias"]
