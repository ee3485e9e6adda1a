"""Our own reading of BERT and XLM-RoBERTa gives what transformers gives."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from jegal.errors import JegalError
from jegal.models.encoders import bert
from jegal.models.encoders.text import LanguageModel, plain_form

SENTENCES = [
    ["A", "big,", "naïve", "…", "", "New York", "大きい", "Привет", "it's", "?!", "42"],
    ["big"],
    ["a", "round", "wave"],
]


def assert_as_transformers(name, depth=None):
    """Returns whether the tokenizer and the network were read without transformers."""
    language = LanguageModel(str(name), depth, None)
    folder = language.source.folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    words = [list(map(plain_form, sentence)) for sentence in SENTENCES]
    wanted = tokenizer(words, is_split_into_words=True)["input_ids"]
    assert [tokens for tokens, _ in language.tokenize(SENTENCES)] == wanted

    batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    tokens, mask = batch["input_ids"], batch["attention_mask"]
    network = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager").float()
    with torch.no_grad():
        layers = network(tokens, mask, output_hidden_states=True).hidden_states
    expected = layers[-1 if depth is None else min(depth, len(layers) - 1)]
    torch.testing.assert_close(language(tokens, mask.bool()), expected, atol=1e-5, rtol=0)
    assert language.width == expected.shape[-1]

    config = bert.read_config(folder)
    if config is None:
        return False, False
    return bool(bert.read_tokenizer(folder, config)), bool(bert.read_network(folder, config, depth))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def folder(text_encoder, tmp_path):
    return shutil.copytree(text_encoder, tmp_path / "text")


@pytest.mark.parametrize("depth", [None, 0, 1, 5])
@pytest.mark.parametrize("kind", ["Bert", "XLMRoberta"])
def test_a_checkpoint_with_a_head_is_read_to_any_depth(folder, kind, depth):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=200, num_hidden_layers=2, initializer_range=0.5, **shape
    )
    getattr(transformers, f"{kind}ForMaskedLM")(config).half().save_pretrained(folder)
    if kind == "XLMRoberta":
        special = ["<s>", "<pad>", "</s>", "<unk>"]
        pieces = [*special, "▁", "▁big", *"abcdefghijklmnopqrstuvwxyz"]
        tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 3))
        tokenizer.add_special_tokens(special)
        split = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(split)
        ends = [("<s>", 0), ("</s>", 2)]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
        for file in [*folder.glob("*token*.json"), *folder.glob("vocab.txt")]:
            file.unlink()
        tokenizer.save(str(folder / "tokenizer.json"))
    assert assert_as_transformers(folder, depth) == (True, True)


@pytest.mark.parametrize(
    ("file", "changes", "own"),
    [
        ("config.json", {"hidden_act": "relu"}, (False, False)),
        ("config.json", {"is_decoder": True}, (False, False)),
        ("tokenizer_config.json", {"strip_accents": False}, (False, True)),
        ("tokenizer_config.json", {"tokenize_chinese_chars": False}, (False, True)),
        ("tokenizer_config.json", {"tokenizer_class": "DistilBertTokenizer"}, (False, True)),
    ],
)
def test_other_variants_are_left_to_transformers(folder, file, changes, own):
    edit(folder / file, **changes)
    assert assert_as_transformers(folder) == own


def test_weights_with_older_names_are_left_to_transformers(folder):
    weights = load_file(folder / "model.safetensors")
    older = {name.replace("Norm.bias", "Norm.beta"): each + 0.1 for name, each in weights.items()}
    save_file(older, folder / "model.safetensors", {"format": "pt"})
    assert assert_as_transformers(folder) == (True, False)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_file_is_a_users_error(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:100])
    language = LanguageModel(str(folder), None, None)
    with pytest.raises(JegalError, match="cannot be used as a text encoder"):
        tokens = torch.tensor([language.tokenize([["big"]])[0][0]])
        language(tokens, tokens >= 0)


@pytest.mark.slow
def test_a_real_encoder_needs_no_transformers():
    assert assert_as_transformers("sentence-transformers/all-MiniLM-L6-v2") == (True, True)
