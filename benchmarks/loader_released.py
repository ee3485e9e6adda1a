# mypy: ignore-errors
"""The baseline of loader.py, which runs this with commit f5dff15 on the path.

It reads lines of JSON, each a function's name and its arguments, and answers each with a line.
"""

import json
import sys
from itertools import count

import loader_data as data
import pyarrow as pa
import torch

from jegal.corpus import format, samples
from jegal.corpus.track import Track
from jegal.corpus.writing import write_tracks
from jegal.media.video import encode_frames
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import resolve_settings
from jegal.storage import Location
from jegal.training.batches import Batches
from jegal.training.sync import SyncBatches

samples._CACHED_TRACKS = 0  # of a large corpus, its 400 tracks in memory would be next to none


def write(folder: str) -> None:
    root, crops = Location.of(folder), encode_frames(data.crop_frames())
    for number in range(data.FEATURE_TRACKS):
        row = data.track_row(number, crops if number < data.CROP_TRACKS else None)
        file = format.tracks_file(root, str(number))
        write_tracks(file, [dict.fromkeys(format.TRACK_SCHEMA.names) | row])
        with (
            format.features_file(root, "rgb", str(number)).writing() as path,
            format.row_writer(path, format.FEATURE_SCHEMA) as writer,
        ):
            writer.write_table(pa.table({"features": [data.features(number).tobytes()]}))


def tracks(number: int) -> list[Track]:
    same = {"row": 0, "speaker": None, "first": 0, "timed": True, "has_audio": True, "labels": {}}
    names = (dict.fromkeys(("source", "video", "fingerprint"), str(n)) for n in range(number))
    return [Track(frames=data.FRAMES, spans=data.SPANS, **name, **same) for name in names]


def train(root: str, assignments: list[str], steps: int) -> dict[str, float]:
    settings = resolve_settings("keypoints", None, assignments)
    inputs = Inputs(visual="rgb", visual_shape=(data.FEATURE_WIDTH,), text_width=768)
    batches = Batches(
        tracks=tracks(data.FEATURE_TRACKS),
        read=samples.SampleReader(Location.of(root), "rgb"),
        network=Jegal(settings.model, inputs),
        settings=settings.training,
    )
    return data.rates((len(p[0].moments) for epoch in count() for p in batches(epoch, 0)), steps)


def pretrain(root: str, assignments: list[str], steps: int) -> dict[str, float]:
    batches = SyncBatches(
        tracks=tracks(data.CROP_TRACKS),
        read=samples.SampleReader(Location.of(root), "crops"),
        settings=resolve_settings("keypoints", None, assignments),
    )
    return data.rates((len(parts[0].visual) for parts in batches(0, 0)), steps)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)
