"""Clips a second from a corpus with RGB features to packed batches, on one core.

python benchmarks/loader.py [--tracks 1000]

The corpus is generated, with more tracks than the reader caches. Reading, log-mel, tokenising and
packing are all timed. The files are in the page cache.
"""

import argparse
import tempfile
import time

import numpy as np
import pyarrow as pa
import torch
from generated import WORDS
from training_step import generated_tracks

from jegal.corpus import format
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import SampleReader
from jegal.corpus.writing import write_tracks
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import Settings
from jegal.storage import Location
from jegal.training.batches import Batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=int, default=1000)
    tracks, rng = generated_tracks(parser.parse_args().tracks), np.random.default_rng(0)
    torch.set_num_threads(1)
    settings = Settings()
    network = Jegal(settings.model, Inputs(visual="rgb", visual_shape=(1024,), text_width=768))
    row = dict.fromkeys(format.TRACK_SCHEMA.names) | {
        "words": [{"text": word} for word in rng.choice(WORDS, len(tracks[0].spans))],
        "audio": rng.integers(-999, 999, 750 * 640, np.int16).tobytes(),
    }
    features = pa.table(
        [[rng.normal(size=(750, 1024)).astype("<f2").tobytes()], [1024]],
        schema=format.FEATURE_SCHEMA,
    )
    with tempfile.TemporaryDirectory() as folder:
        root = Location.of(folder)
        for track in tracks:
            write_tracks(format.tracks_file(root, track.source), [row])
            with (
                format.features_file(root, "rgb", track.source).writing() as path,
                format.row_writer(path, format.FEATURE_SCHEMA) as writer,
            ):
                writer.write_table(features)
        read = SampleReader(root, "rgb")
        batches = Batches(ClipDataset(tracks, read, settings.training, augment=True), network)
        network.language_model.tokenize([WORDS])
        began = time.process_time()
        clips = sum(len(parts[0].origins) for parts in batches(0, 0))
        print(f"{clips} clips, {clips / (time.process_time() - began):.0f} a second of CPU time")


if __name__ == "__main__":
    main()
