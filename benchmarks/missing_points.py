"""How a model trained with and without `training.keypoint_drop` copes with missing points.

    python benchmarks/missing_points.py CORPUS

CORPUS is the demo's synthetic one. Each model has the size and rate of recipes.py's, three seeds,
and is scored at its last weights on the test speakers, with some of their points removed.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from recipes import SHARED, with_interval

from jegal.corpus.clips import Clip
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import Sample, SampleReader
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise
from jegal.evaluation.validation import validating_trainer
from jegal.inference.encoder import ArrayEncoder
from jegal.keypoints import skeleton
from jegal.settings import resolve_settings
from jegal.training.build import new_network

HANDS = np.r_[skeleton.LEFT_HAND, skeleton.RIGHT_HAND]
REMOVED = {
    "nothing": HANDS[:0],
    "the hands": HANDS,
    "all but shoulders, elbows and wrists": np.r_[skeleton.WRISTS.stop : skeleton.POINTS],
}
COLUMNS = ("retrieval_r10_matched", "spotting", "spotting_swapped", "speaker_6")


def read_without(read: SampleReader, points: np.ndarray, clips: list[Clip]) -> list[Sample]:
    kept = ~np.isin(np.arange(skeleton.POINTS), points)[:, None]
    return [s if s.visual is None else replace(s, visual=s.visual * kept) for s in read(clips)]


def train_and_score(corpus: Corpus, drop: float, seed: int) -> dict[str, dict[str, float]]:
    chosen = [f"training.keypoint_drop={drop}", f"training.seed={seed}", "training.epochs=5"]
    settings = resolve_settings("small", None, [*SHARED, *chosen])
    network = new_network(corpus, settings, None)
    trainer = validating_trainer(network, corpus, None, settings, torch.device("cpu"))
    list(trainer.run())
    encoder = ArrayEncoder(network.eval(), trainer.loop.device, trainer.loop.dtype)
    chunks, scores = plan_chunks(corpus.tracks("test"), 5000, quick=True), {}
    for name, points in REMOVED.items():
        read = partial(read_without, SampleReader(corpus.root, None), points)
        scores[name] = summarise(embed_chunk(encoder, read, chunk) for chunk in chunks)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Corpus)
    corpus = parser.parse_args().corpus
    torch.set_num_threads(1)
    print("| keypoint_drop | Removed |", " | ".join(COLUMNS), "|")
    for drop in (0, 0.2, 0.5):
        runs = [train_and_score(corpus, drop, seed) for seed in range(3)]
        for name in REMOVED:
            cells = (with_interval([run[name][column] for run in runs]) for column in COLUMNS)
            print(f"| {drop} | {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
