"""What the one training loop is handed for each kind of network. It needs no Ray."""

from collections.abc import Collection, Iterator
from functools import partial

import torch

from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.evaluation.embedding import embed_chunk
from jegal.evaluation.protocol import plan_chunks, summarise, validation_score
from jegal.evaluation.sync import joined, plan_sync, sync_metrics, sync_validation_score, try_chunk
from jegal.inference.encoder import ArrayEncoder
from jegal.inference.synchrony import Synchrony
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.gestsync.rgb import FRAME_SHAPE
from jegal.models.jegal import Jegal
from jegal.settings import Settings, with_values
from jegal.training.batches import Batches
from jegal.training.history import SCORE
from jegal.training.loop import Loop, Progress
from jegal.training.step import compute_gradients
from jegal.training.sync import SyncBatches, sync_gradients

_LARGE_CLIPS_AT_ONCE = 2
_CURVES = (
    *("retrieval_r10", "retrieval_r10_matched", "spotting", "spotting_swapped", "speaker_2"),
    *("sync_25", "sync_100"),
)


class Trainer:
    def __init__(
        self,
        network: Jegal | SyncNetwork,
        corpus: Corpus,
        features: str | None,
        settings: Settings,
        device: torch.device,
        seen: Collection[str] = (),
    ) -> None:
        """`features` names what is read in place of keypoints, as for `SampleReader`.

        Tracks with the fingerprints `seen` were trained on before, so they do not validate.
        """
        sync = network.inputs.backbone if isinstance(network, Jegal) else network.settings
        large = sync and (sync.network == "paper" or sync.input == "rgb")
        if large and not settings.training.micro_batch_size:
            settings = with_values(settings, {"training.micro_batch_size": _LARGE_CLIPS_AT_ONCE})
        self._corpus, self._settings = corpus, settings
        self._held_out = corpus.tracks("validation", without=seen)
        self._read = SampleReader(corpus.root, features)
        gradients = compute_gradients if isinstance(network, Jegal) else sync_gradients
        self.loop = Loop(network, settings, device, gradients)

    def run(self, workers: int = 1) -> Iterator[Progress]:
        """As `Loop.run`."""
        network, settings = self.loop.network, self._settings
        held_out, limit = self._held_out, settings.evaluation.max_validation_clips
        tracks, rank = self._corpus.tracks("train"), self.loop.rank
        if isinstance(network, Jegal):
            return self.loop.run(
                Batches(
                    tracks=tracks,
                    read=self._read,
                    network=network,
                    settings=settings.training,
                    rank=rank,
                    workers=workers,
                ),
                partial(self._validate_jegal, plan_chunks(held_out, limit, quick=True)),
            )
        return self.loop.run(
            SyncBatches(
                tracks=tracks, read=self._read, settings=settings, rank=rank, workers=workers
            ),
            partial(self._validate_sync, plan_sync(held_out, limit, quick=True)),
        )

    def _validate_jegal(self, chunks: list, network: Jegal) -> dict[str, float]:
        encoder = ArrayEncoder(network, self.loop.device, self.loop.dtype)
        metrics = summarise(embed_chunk(encoder, self._read, chunk) for chunk in chunks)
        return _row(validation_score(metrics), metrics)

    def _validate_sync(self, chunks: list, network: SyncNetwork) -> dict[str, float]:
        shape = FRAME_SHAPE if network.settings.input == "rgb" else self._corpus.motion_shape
        synchrony = Synchrony(network, shape, self.loop.device, self.loop.dtype)
        metrics = sync_metrics(joined(try_chunk(synchrony, self._read, c) for c in chunks))
        return _row(sync_validation_score(metrics), metrics)


def _row(score: float, metrics: dict[str, float]) -> dict[str, float]:
    return {SCORE: score} | {f"validation_{k}": metrics[k] for k in _CURVES if k in metrics}
