"""Training recipes, and the paper's ablations, at equal steps and over several seeds.

    python benchmarks/recipes.py FOLDER [--talks CORPUS] [RECIPE ...]

Without `--talks` it uses a harder form of the demo's synthetic corpus, with three seeds. With a
corpus of the talks, each host is held out in turn, with a seed for each. FOLDER keeps results.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from folds import host_folds, jegal
from scipy import stats

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise, validation_score
from jegal.evaluation.validation import validating_trainer
from jegal.inference.encoder import ArrayEncoder
from jegal.recordings.synthetic import write_demo_sources
from jegal.settings import resolve_settings
from jegal.training.build import new_network

# Every recipe has this size, rate and warm-up. Without a warm-up the paper's would not start.
SHARED = [
    *("model.width=64", "model.audio_channels=16", "model.text_depth=1"),
    *("training.max_clip_seconds=4", "training.learning_rate=2e-3", "training.warmup_steps=30"),
    *("training.plateau_epochs=99", "evaluation.max_validation_clips=2"),
]
PAPER = [
    *("model.audio_norm=batch", "model.audio_bands=lowest", "model.sync_head=false"),
    *("loss.pooling=literal", "loss.symmetric=false"),
]
FAIR = [*PAPER, "model.audio_norm=layer", "model.audio_bands=all", "loss.pooling=candidate"]
RECIPES = {
    "paper": PAPER,
    "literal": [*FAIR, "loss.pooling=literal"],
    "candidate": FAIR,
    "symmetric": [*FAIR, "loss.symmetric=true"],
    "sync": [*FAIR, "model.sync_head=true"],
    "default": [*FAIR, "loss.symmetric=true", "model.sync_head=true"],
    **{
        ablation: [*FAIR, "loss.symmetric=true", ablation]
        for ablation in (
            *("loss.beta=1", "loss.beta=0", "training.modality_drop=0"),
            *(f"model.fusion={kind}" for kind in ("average", "pairwise_text", "pairwise_audio")),
        )
    },
}
SPEAKERS = {"train": 32, "validation": 10, "test": 14}
COLUMNS = ("retrieval_r10_matched", "spotting", "speaker_6", "margin", "margin_without_timing")


def train_and_score(corpus: Corpus, assignments: list[str]) -> dict[str, dict[str, float]]:
    """Of the last weights, so that every recipe has had the same steps."""
    settings = resolve_settings("small", None, [*SHARED, *assignments])
    network = new_network(corpus, settings, None)
    trainer = validating_trainer(network, corpus, None, settings, torch.device("cpu"))
    *_, progress = trainer.run()
    encoder = ArrayEncoder(network.eval(), trainer.loop.device, trainer.loop.dtype)
    read, scores = SampleReader(corpus.root, None), {}
    for split in ("validation", "test"):
        chunks = plan_chunks(corpus.tracks(split), 5000, quick=True)
        results = [embed_chunk(encoder, read, chunk) for chunk in chunks]
        metrics, untimed = summarise(results), summarise(replace(r, timing=None) for r in results)
        scores[split] = metrics | {
            "margin": validation_score(metrics),
            "margin_without_timing": validation_score(untimed),
            "steps": progress.steps_taken,
        }
    return scores


def with_interval(values: list[float]) -> str:
    """The mean, and half its 95% t interval."""
    return f"{np.mean(values):.1f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("recipes", nargs="*", default=list(RECIPES))
    parser.add_argument("--talks")
    options = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    if options.talks:
        corpora, epochs = [c for _, c in host_folds(Corpus(options.talks), options.folder)], 10
    else:
        if not (options.folder / "corpus/sources.parquet").exists():
            manifest = write_demo_sources(options.folder / "sources", speakers=SPEAKERS, hard=True)
            jegal("preprocess", manifest, "--out", options.folder / "corpus")
        corpora, epochs = [Corpus(options.folder / "corpus")] * 3, 5
    data = "-talks" if options.talks else ""
    print("| Recipe | Validation margin |", " | ".join(COLUMNS), "|")
    for name in options.recipes:
        runs = []
        for seed, corpus in enumerate(corpora):
            if not (kept := options.folder / f"{name}-{seed}{data}.json").exists():
                chosen = [*RECIPES[name], f"training.seed={seed}", f"training.epochs={epochs}"]
                kept.write_text(json.dumps(train_and_score(corpus, chosen)))
            runs.append(json.loads(kept.read_text()))
        cells = [[run["validation"]["margin"] for run in runs]]
        cells += [[run["test"][column] for run in runs] for column in COLUMNS]
        print(f"| {name} |", " | ".join(map(with_interval, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
