"""Training a network on a dataset, in this process or as one of several workers. It needs no Ray.

The parts are in the order that they run: batches.py reads and packs clips, step.py computes one
step's gradients, and loop.py applies them, epoch after epoch. sync.py has GestSync's first two.
loader.py runs the reading in other processes, and replica.py sums the gradients over the workers.
"""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace

import torch

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import SampleReader
from jegal.models.gestsync.base import SyncNetwork
from jegal.models.jegal import Jegal
from jegal.settings import Settings, with_values
from jegal.training.batches import Batches
from jegal.training.loader import default_processes
from jegal.training.loop import Loop, Progress, Validate
from jegal.training.step import compute_gradients
from jegal.training.sync import SyncBatches, sync_gradients

_LARGE_CLIPS_AT_ONCE = 2


class Trainer:
    _batches: Batches | SyncBatches

    def __init__(
        self,
        network: Jegal | SyncNetwork,
        clips: ClipDataset,
        validate: Validate,
        settings: Settings,
        device: torch.device,
    ) -> None:
        """After each epoch, `validate(network)` returns scores by name, `validation_score` too."""
        if _needs_much_memory(network) and not settings.training.micro_batch_size:
            settings = with_values(settings, {"training.micro_batch_size": _LARGE_CLIPS_AT_ONCE})
        self._clips, self._validate = clips, validate
        gradients = compute_gradients if isinstance(network, Jegal) else sync_gradients
        self.loop = Loop(network, settings, device, gradients)

    def run(self, workers: int = 1) -> Iterator[Progress]:
        """Train to the end, yielding wherever `loop.save` is due. `loop.restore` resumes."""
        network, settings, rank = self.loop.network, self.loop.settings, self.loop.rank
        clips = replace(self._clips, settings=settings.training, augment=True, workers=workers)
        processes, pinned = self._processes(), self.loop.device.type == "cuda"
        if isinstance(network, Jegal):
            self._batches = Batches(clips, network, rank, processes, pinned)
        else:
            assert isinstance(network, SyncNetwork)
            self._batches = SyncBatches(clips, network, settings, rank, processes, pinned)
        read, limit = self._remote_reader, int(settings.training.cache_gib * 2**30)
        with (
            read.caching(limit) if read and limit else nullcontext(),
            closing(self._batches.loader),
        ):
            yield from self.loop.run(self._batches, self._validate)

    @property
    def status(self) -> dict[str, float]:
        """The last step and its epoch's losses and speed so far. Another thread may read it."""
        return self.loop.status and self.loop.status | {"steps": self._batches.steps}

    def _processes(self) -> int:
        """A Ray Train worker has one of torch's threads for each CPU that it has reserved."""
        if (chosen := self.loop.settings.training.loader_processes) is not None:
            return chosen
        remote = self._remote_reader is not None
        return default_processes(self.loop.device, torch.get_num_threads(), remote)

    @property
    def _remote_reader(self) -> SampleReader | None:
        read = self._clips.read
        return read if isinstance(read, SampleReader) and read.is_remote else None


def _needs_much_memory(network: Jegal | SyncNetwork) -> bool:
    if isinstance(network, Jegal) and network.visual_encoder.reads_crops:
        return True
    gestsync = network.inputs.backbone if isinstance(network, Jegal) else network.settings
    return gestsync is not None and (gestsync.network == "paper" or gestsync.input == "rgb")
