"""Pretrained encoders against the default ones, on hosts that were held out.

    python benchmarks/encoders.py CORPUS FOLDER [--seeds N] [--only wav2vec2]

CORPUS holds the talks, preprocessed with preprocess.crops=steady; it gains their features. Each
model is the `small` preset with one setting changed, at its best epoch on the other hosts'
validation recordings. FOLDER keeps results.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from folds import host_folds
from recipes import with_interval

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation import sync
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise
from jegal.evaluation.validation import validating_trainer
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.synchrony import Synchrony
from jegal.jobs.features import ensure_audio_features, ensure_image_features
from jegal.settings import Settings, resolve_settings, with_values
from jegal.training.build import encoder_revisions, new_network

ENCODERS = {
    "defaults": [],
    "wav2vec2": ["model.audio_encoder=facebook/wav2vec2-base-960h"],
    "dinov2": ["model.visual_encoder=facebook/dinov2-small"],
}
# Each score, and the control that it must beat.
SCORES = {
    "retrieval_r10_matched": "retrieval_r10_matched_swapped",
    "retrieval_r10_matched_audio": "retrieval_r10_matched_audio_swapped",
    "spotting": "spotting_swapped",
    "speaker_6": "speaker_6_swapped",
    "sync_100": "sync_100_swapped",
}


def stored_features(corpus: Corpus, settings: Settings) -> str | None:
    revisions = encoder_revisions(settings.model)
    ensure_audio_features(corpus, settings.model, revisions.get("audio_revision"))
    revision = revisions.get("visual_revision")
    return ensure_image_features(corpus, settings.model, revision) if revision else None


def train_and_score(fold: Corpus, settings: Settings, features: str | None) -> dict[str, float]:
    network = new_network(fold, settings, features)
    trainer = validating_trainer(network, fold, features, settings, torch.device("cpu"))
    *_, progress = trainer.run()
    network.load_state_dict(progress.best_weights)
    where = trainer.loop.device, trainer.loop.dtype
    encoder, tracks = ArrayEncoder(network.eval(), *where), fold.tracks("test")
    read = SampleReader(fold.root, features, network.audio_encoder.stored_as)
    chunks = [chunk for chunk in plan_chunks(tracks, 5000) if chunk.matched]
    metrics = summarise(embed_chunk(encoder, read, chunk) for chunk in chunks)
    synchrony = Synchrony(network, network.inputs.visual_shape, *where)
    trials = sync.joined(sync.try_chunk(synchrony, read, c) for c in sync.plan_sync(tracks, 5000))
    return sync.sync_metrics(trials) | metrics | {"steps": progress.steps_taken}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda text: Corpus(Path(text).absolute()))
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", choices=ENCODERS, help="beside the defaults")
    options = parser.parse_args()
    torch.set_num_threads(1)
    names = ["defaults", options.only] if options.only else ENCODERS
    chosen = {name: resolve_settings("small", None, ENCODERS[name]) for name in names}
    features = {}
    for name, settings in chosen.items():
        start = time.process_time()
        features[name] = stored_features(options.corpus, settings)
        print(f"{name}: {time.process_time() - start:.0f} CPU s here for features", flush=True)
    folds = list(host_folds(options.corpus, options.folder))

    def run(name: str, host: str, fold: Corpus, seed: int) -> dict[str, float]:
        if not (kept := options.folder / f"{name}-{host}-{seed}.json").exists():
            start, settings = (
                time.process_time(),
                with_values(chosen[name], {"training.seed": seed}),
            )
            scores = train_and_score(fold, settings, features[name])
            kept.write_text(json.dumps(scores | {"cpu_seconds": time.process_time() - start}))
        return dict(json.loads(kept.read_text()))

    # Hosts are the unit of the intervals: seeds of one host share their test clips.
    by_host = {}
    for name in chosen:
        runs = [[run(name, *fold, seed) for seed in range(options.seeds)] for fold in folds]
        keys = (*SCORES, *SCORES.values())
        by_host[name] = {k: np.array([[r[k] for r in own] for own in runs]).mean(1) for k in keys}
    print("| Encoders | Score | Value | Control | Over its control | Over the defaults |")
    for name, own in by_host.items():
        for score, control in SCORES.items():
            cells = own[score], own[control], own[score] - own[control]
            gain = own[score] - by_host["defaults"][score]
            print(f"| {name} | {score} |", " | ".join(map(with_interval, (*cells, gain))), "|")


if __name__ == "__main__":
    main()
