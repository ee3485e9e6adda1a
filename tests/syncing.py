"""GestSync networks trained for a moment on synthetic speakers, without Ray."""

from unittest.mock import patch

import cv2
import numpy as np
import torch

from jegal.corpus.cutting import Cutter
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.evaluation import sync
from jegal.inference.synchrony import Synchrony
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.media.clock import SAMPLES_PER_FRAME
from jegal.media.video import encode_frames
from jegal.models.gestsync.networks import sync_network
from jegal.recordings.synthetic import monologue, new_speaker
from jegal.settings import PreprocessSettings, resolve_settings
from jegal.training.history import SCORE
from jegal.training.loop import Loop
from jegal.training.sync import SyncBatches, sync_gradients
from tests.small import ingest

CPU = torch.device("cpu")
QUICK = [
    *("sync.width=32", "sync.clip_frames=75", "sync.mirror=false"),
    *("training.batch_size=6", "training.learning_rate=4e-3", "training.epochs=1"),
    *("training.warmup_steps=0", "training.averaging_steps=0", "training.precision=float32"),
]


def filmed(keypoints, rng, size=(90, 160)):
    """A person with sleeves and hands before a wall, cropped, under a black bar."""
    wall = cv2.resize(rng.integers(40, 120, (3, 5, 3), dtype=np.uint8), size[::-1])
    shoulders = keypoints[:, 11:13, :2]
    unit = size[0] / 3.2 / np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1).mean()
    points = (keypoints[..., :2] - shoulders.mean((0, 1))) * unit + [size[1] / 2, size[0] / 3]
    shirt, frames = rng.integers(130, 200, 3).tolist(), np.repeat(wall[None], len(points), 0)
    for frame, body in zip(frames, (points * 16).astype(np.int32), strict=True):
        cv2.polylines(frame, [body[[15, 13, 11, 12, 14, 16]]], False, shirt, 3, cv2.LINE_AA, 4)
        for wrist in body[15:17].tolist():
            cv2.circle(frame, wrist, size[0] // 20 * 16, (250, 210, 180), -1, cv2.LINE_AA, 4)
    frames[:, : size[0] // 8] = 0
    return frames


def ingest_filmed(listing, out):
    """A corpus of keypoints whose crops are drawings of them."""
    row_of = Cutter._row

    def with_crops(*given):
        row = row_of(*given)
        frames = filmed(row["motion"].reshape(-1, 75, 3), np.random.default_rng(0), (270, 480))
        return row | {"crops": encode_frames(frames)}

    with patch.object(Cutter, "_row", with_crops):
        return ingest(listing, out, PreprocessSettings(crops="steady"))


class Speakers:
    """Stands where a corpus would: `tracks`, and reading clips of them."""

    def __init__(self, seeds, frames, rgb=False, shuffled=False):
        self.tracks, self.data = [], {}
        for seed in seeds:
            rng = np.random.default_rng([7, seed])
            _, keypoints, audio, _ = monologue(new_speaker(rng), rng, frames, shuffled)
            self.data[str(seed)] = filmed(keypoints, rng) if rgb else keypoints, audio
            names = dict.fromkeys(("source", "video", "fingerprint", "speaker"), str(seed))
            self.tracks.append(
                Track(
                    **names,
                    **{"row": 0, "first": 0, "frames": frames, "timed": True, "has_audio": True},
                    spans=np.zeros((0, 2), int),
                    labels={"recording": str(seed)},
                )
            )

    def __call__(self, clips):
        return [
            Sample(
                visual=self.data[clip.track.source][0][clip.first : clip.stop],
                audio=self.data[clip.track.source][1][
                    clip.first * SAMPLES_PER_FRAME : clip.stop * SAMPLES_PER_FRAME
                ],
            )
            for clip in clips
        ]

    def batches(self, network, settings, rank=0, workers=1, processes=0, read=None):
        clips = ClipDataset(
            self.tracks, read or self, settings.training, augment=True, workers=workers
        )
        return SyncBatches(clips, network, settings, rank, processes)


def sync_settings(*assignments):
    return resolve_settings("small", None, [*QUICK, *assignments])


def pretrained(speakers, *assignments):
    settings = sync_settings(*assignments)
    torch.manual_seed(0)
    network = sync_network(settings.sync, MEDIAPIPE)
    batches = speakers.batches(network, settings)
    list(Loop(network, settings, CPU, sync_gradients).run(batches, lambda _: {SCORE: 0.0}))
    return network.eval()


def scores(network, speakers):
    shape = next(iter(speakers.data.values()))[0].shape[1:]
    synchrony = Synchrony(network, shape, CPU, torch.float32)
    chunks = sync.plan_sync(speakers.tracks, 10**6)
    return sync.sync_metrics(sync.joined(sync.try_chunk(synchrony, speakers, c) for c in chunks))
