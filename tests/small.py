"""Small synthetic corpora and models, made without Ray or a download."""

import csv
import subprocess
import sys
from pathlib import Path

import torch

from jegal.corpus.cutting import plan_parts
from jegal.corpus.identity import identify
from jegal.corpus.probing import probe_for_corpus
from jegal.corpus.reading import Corpus
from jegal.corpus.stages import Stages, staging
from jegal.corpus.writing import open_for_writing, write_catalogue
from jegal.errors import JegalError
from jegal.recordings.sources import list_sources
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
    BertModel(BertConfig(len(vocabulary), num_hidden_layers=1, **shape)).save_pretrained(folder)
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
    """Preprocessing's own stages, one after another in this process."""
    root, entries = Location.of(out), []
    open_for_writing(root, settings)
    stages = Stages(root, settings)
    for item in list_sources(str(source)):
        entry = identify(item)
        try:
            if entry.reason is None:
                parts = plan_parts(item, entry.source, probe_for_corpus(item, settings))
                for part in {p.for_speech for p in parts if p.probe.needs_speech_model}:
                    stages.find_words(part)
                for part in parts:
                    stages.find_tracks(part)
                if len(parts) > 1:
                    stages.join(parts)
        except JegalError as error:
            entry = entry._replace(reason=str(error))
        entries.append(entry)
    write_catalogue(root, str(Location.of(source)), entries)
    staging(root).delete()
    return Corpus(root)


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
