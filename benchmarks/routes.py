"""Speed per core from file to stored row, speech aside, against the authors' passes.

python benchmarks/routes.py VIDEO [VIDEO ...]

The baseline is Holistic twice on every frame, and for the RGB route the window-by-window backbone
after it, whose cost is per window and is timed on a few. Times are CPU time on one thread.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from people import holistic_twice
from visual_features import masked_noise, window_by_window

from jegal.corpus.catalogue import read_catalogue
from jegal.corpus.cutting import Cutter, plan_parts
from jegal.corpus.feature_files import by_file
from jegal.corpus.format import LABELS
from jegal.corpus.groups import Group
from jegal.corpus.probing import probe_for_corpus
from jegal.corpus.reading import CROPS
from jegal.corpus.track import Tracks
from jegal.corpus.writing import TrackWriter, open_for_writing
from jegal.jobs.features import FeatureWriter, gestsync_encoder
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.media.video import read_frames
from jegal.models.folder import BACKBONE, save_weights
from jegal.models.gestsync.rgb import GestSync
from jegal.recordings.source import Source
from jegal.recordings.speech import Speech
from jegal.settings import resolve_settings
from jegal.storage import Location
from jegal.transcripts.word import Word

BASELINE_WINDOWS = 12
SPEECH = Speech([Word("word", 0.4 * n, 0.4 * n + 0.3) for n in range(300)], "en")


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def route(preset: str, videos: list[Path], folder: Location) -> None:
    settings = resolve_settings(preset).preprocess
    open_for_writing(root := folder / preset, settings)
    cutter = Cutter(settings, MEDIAPIPE)
    load_encoder = partial(gestsync_encoder, folder / BACKBONE)
    features = FeatureWriter(root, "seeded", CROPS, load_encoder) if settings.crops else None
    for video in videos:
        source, key = Source(name=video.name, video=Location.of(video)), f"{preset}-{video.stem}"
        (part,) = plan_parts(source, key, probe_for_corpus(source, settings, MEDIAPIPE))
        with TrackWriter(root) as writer:
            writer.add(key, None, cutter.cut(part, SPEECH))
    if features:
        rows = pa.Table.from_struct_array(pc.list_flatten(read_catalogue(root)["tracks"]))
        for name in LABELS:
            rows = rows.append_column(
                name, pa.array([[] if name == "labels" else None] * len(rows), LABELS[name])
            )
        for places in by_file(rows, rows["crops_bytes"].is_valid().to_numpy()):
            features(Group.of(Tracks(rows).take(places)))


def main() -> None:
    torch.set_num_threads(1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    videos, network = parser.parse_args().videos, GestSync().eval()
    frames = sum(1 for video in videos for _ in read_frames(video))
    holistic = cpu_seconds(lambda: [*map(holistic_twice, videos)]) / frames
    crops, centres = masked_noise(50, 110), np.arange(BASELINE_WINDOWS)
    window_by_window(network, crops, torch.float32, centres[:2])
    backbone = cpu_seconds(lambda: window_by_window(network, crops, torch.float32, centres)) / len(
        centres
    )
    print(
        f"{frames} frames. Holistic: {1000 * holistic:.0f} ms; backbone: {1000 * backbone:.0f} ms"
    )
    with tempfile.TemporaryDirectory() as folder:
        save_weights(Path(folder, BACKBONE), network.state_dict())
        for preset, baseline in (("keypoints", holistic), ("paper", holistic + backbone)):
            ours = cpu_seconds(lambda: route(preset, videos, Location.of(folder))) / frames  # noqa: B023
            print(f"{preset}: {1000 * ours:.1f} ms a frame, {baseline / ours:.1f}×")


if __name__ == "__main__":
    main()
