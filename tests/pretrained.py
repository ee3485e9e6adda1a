"""Tiny Hugging Face encoders of pictures and of speech, with random weights."""

import json

import torch
import transformers

_SHAPE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_image_encoder(folder, kind="Dinov2", seed=0):
    shape = _SHAPE | {"image_size": 28, "patch_size": 14, "intermediate_size": 16}
    if kind == "ResNet":
        shape = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    if kind == "CLIP":
        shape = {"vision_config": shape, "text_config": _SHAPE | {"intermediate_size": 16}}
    _write(folder, kind, shape, seed)
    statistics = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
    return folder


def write_speech_encoder(folder, kind="Wav2Vec2", seed=0):
    shape = _SHAPE | {"intermediate_size": 16, "conv_dim": [8] * 7, "num_conv_pos_embeddings": 4}
    if kind == "Whisper":
        shape = {"d_model": 12, "encoder_layers": 1, "decoder_layers": 1}
        shape |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    _write(folder, kind, shape, seed)
    getattr(transformers, f"{kind}FeatureExtractor")().save_pretrained(folder)
    return folder


def _write(folder, kind, shape, seed):
    torch.manual_seed(seed)
    config = getattr(transformers, f"{kind}Config")(**shape)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
