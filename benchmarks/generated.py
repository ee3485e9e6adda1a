"""Synthetic batches and a full-size network for benchmarks of a step, without any download."""

import json
from pathlib import Path

import numpy as np
import torch

from jegal.corpus.samples import Sample
from jegal.models.gestsync.rgb import FEATURE_WIDTH
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import Settings, resolve_settings

WORDS = ["we", "built", "something", "really", "big", "and", "then", "it", "grew", "unexpectedly"]


def write_language_model(folder: Path, **shape: int) -> Path:
    """One with the layers of XLM-RoBERTa base, random weights, and a token for each of `WORDS`."""
    from transformers import BertConfig, BertModel, BertTokenizerFast

    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=64, **shape)).save_pretrained(folder)
    return folder


def full_size(
    language_model: Path, *changes: str, preset: str = "keypoints"
) -> tuple[Jegal, Settings]:
    """The default network on RGB features."""
    settings = resolve_settings(preset, None, [f"model.text_encoder={language_model}", *changes])
    torch.manual_seed(0)
    inputs = Inputs(visual="rgb", visual_shape=(FEATURE_WIDTH,), text_width=768)
    return Jegal(settings.model, inputs), settings


def clip_spans(count: int, seed: int = 0) -> list[np.ndarray]:
    """The words of clips of 5.5 to 6.5 s, as in a middling batch: three a second, a few long."""
    rng, clips = np.random.default_rng(seed), []
    for frames in rng.integers(138, 163, count):
        stops = rng.lognormal(np.log(7), 0.6, frames).round().clip(1, 50).astype(int).cumsum()
        edges = np.r_[0, stops[stops < frames], frames]
        clips.append(np.column_stack([edges[:-1], edges[1:]]))
    return clips


def samples(count: int, seed: int = 0) -> list[Sample]:
    """A quarter have no text and a quarter no sound, as in training."""
    rng, made = np.random.default_rng(seed), []
    for index, spans in enumerate(clip_spans(count, seed)):
        frames = spans[-1, 1]
        made.append(
            Sample(
                visual=rng.standard_normal((frames, FEATURE_WIDTH), np.float32).astype(np.float16),
                spans=spans,
                text=rng.choice(WORDS, len(spans)).tolist() if index % 4 != 2 else None,
                audio=rng.integers(-999, 999, frames * 640, np.int16) if index % 4 != 3 else None,
                video=f"{seed}-{index}",
            )
        )
    return made
