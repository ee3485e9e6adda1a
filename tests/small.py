"""Small synthetic corpora and models, made without Ray or a download."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from jegal.corpus.clips import draw_clips
from jegal.corpus.reading import Corpus
from jegal.jobs.preprocess import preprocess
from jegal.recordings.synthetic import GESTURED, PLAIN
from jegal.settings import PreprocessSettings, resolve_settings
from jegal.storage import Location

ROOT = Path(__file__).parents[1]
JEGAL = str(Path(sys.executable).with_name("jegal"))


def write_text_encoder(folder):
    """A real Hugging Face encoder with random weights, which knows the demo's words."""
    from transformers import BertConfig, BertModel, BertTokenizerFast

    letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *GESTURED, *PLAIN, *letters]
    vocabulary = list(dict.fromkeys(pieces + [f"##{letter}" for letter in letters]))
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **shape)
    BertModel(config).save_pretrained(folder)
    return folder


def tiny_assignments(text_encoder):
    return [
        f"model.text_encoder={text_encoder}",
        "model.width=32",
        "model.text_layers=1",
        "model.audio_channels=8",
        "training.batch_size=12",
        "training.max_clip_seconds=3",
        "training.epochs=2",
        "training.precision=float32",
    ]


def tiny_settings(text_encoder, *assignments):
    return resolve_settings("small", None, [*tiny_assignments(text_encoder), *assignments])


def tiny_options(text_encoder, *assignments):
    each = [*tiny_assignments(text_encoder), *assignments]
    return ["--preset", "small", *(part for one in each for part in ("--set", one))]


def ingest(source, out, settings=PreprocessSettings()):
    """Preprocess in this process."""
    with patch.dict(os.environ, JEGAL_EXECUTOR="process"):
        preprocess(str(source), Location.of(out), settings)
    return Corpus(Location.of(out))


def drawn_clips(tracks, rng):
    """Of 2 to 10 s, track by track."""
    return [clip for track in tracks for clip in draw_clips(track, rng, 50, 250)]


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({column: None for row in rows for column in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_manifest(path):
    """Its rows, with absolute paths."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    files = ("video", "keypoints", "audio", "transcript")
    return [row | {c: str(path.parent / row[c]) for c in files if c in row} for row in rows]


def jegal(*arguments, prefix=(), status=0, **options):
    """Run the real command in a process of its own."""
    command = [*prefix, JEGAL, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done
