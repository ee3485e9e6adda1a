"""Loading micro-batches with PyTorch's DataLoader: in processes, in order, into pinned memory."""

import gc
import io
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, islice, tee
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler, get_worker_info

from jegal.errors import JegalError, StorageError

Task = TypeVar("Task")
Loaded = TypeVar("Loaded")
_STEPS_AHEAD = 2
_MOST_PROCESSES = 8
_TRAINING_THREADS = 2  # one drives the GPU, and one copies batches into pinned memory
_ALIGNMENT_BYTES = 64
# Any other way of starting gives each process a copy of the index, network and tokenizer.
_START_METHOD = "fork" if sys.platform == "linux" else None


def default_processes(device: torch.device, cpus: int, remote: bool) -> int:
    """For a training worker that has `cpus` to itself."""
    if device.type == "cpu":  # the step has a use for every core, but it need not wait for S3
        return int(remote)
    return max(1, min(_MOST_PROCESSES, cpus - _TRAINING_THREADS))


class Loader(Generic[Task, Loaded]):
    """Calls `load` on each task of each step. The results do not depend on `processes`.

    The processes last from epoch to epoch. They share this one's index, and are sent only tasks.
    """

    def __init__(
        self, load: Callable[[Task], Loaded], tasks_per_step: int, processes: int, pinned: bool
    ) -> None:
        ahead = -(-tasks_per_step // (processes or 1)) + _STEPS_AHEAD - 1  # for each process
        self._tasks = _Tasks()
        # While a shared buffer is referred to, torch does not map its pages anew.
        self._mapped: deque[Tensor] = deque(maxlen=processes * (ahead + 1))
        self._loader = DataLoader(
            _Loading(load, buffers=ahead + 1),  # one more is still being copied out
            batch_size=None,
            sampler=self._tasks,
            collate_fn=_unchanged,
            num_workers=processes,
            prefetch_factor=ahead if processes else None,
            persistent_workers=processes > 0,
            multiprocessing_context=_START_METHOD if processes else None,
            worker_init_fn=_start_process,
            pin_memory=pinned,
            generator=torch.Generator(),  # or it would draw from the global one
        )

    def __call__(self, steps: Iterable[list[Task]]) -> Iterator[list[Loaded]]:
        steps, counted = tee(steps)
        self._tasks.remaining = remaining = (task for tasks in steps for task in tasks)
        # `steps` may refer to this loader's owner, and that cycle would keep the processes alive.
        with closing(remaining):
            results = map(self._received, self._loader)
            for tasks in counted:
                yield list(islice(results, len(tasks)))

    def close(self) -> None:
        """End the processes, which a DataLoader does when nothing refers to it any more."""
        del self._loader, self._mapped

    def _received(self, result: Any) -> Loaded:
        if isinstance(result, Exception):
            raise result
        if not isinstance(result, _Flat):
            return result
        self._mapped.append(result.buffer)
        return result.unpack()


class _Tasks(Sampler[Any]):
    remaining: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.remaining


@dataclass(frozen=True)
class _Flat:
    """A batch whose tensors lie in one buffer, since each shared tensor costs a connection."""

    structure: bytes  # the batch, pickled with a number in place of each tensor
    places: list[tuple[int, int, torch.dtype, torch.Size]]  # each one's first and stop byte
    buffer: Tensor
    pinned: Tensor | None = None  # a copy of it

    @classmethod
    def of(cls, batch: Any, allocate: Callable[[int], Tensor]) -> "_Flat":
        splitter = _Splitter(structure := io.BytesIO())
        splitter.dump(batch)
        tensors = splitter.tensors
        sizes = (tensor.nbytes + -tensor.nbytes % _ALIGNMENT_BYTES for tensor in tensors)
        *firsts, total = accumulate(sizes, initial=0)
        places = [
            (at, at + t.nbytes, t.dtype, t.shape) for at, t in zip(firsts, tensors, strict=True)
        ]
        flat = cls(structure.getvalue(), places, allocate(total))
        for view, tensor in zip(flat._views(flat.buffer), tensors, strict=True):
            view.copy_(tensor)
        return flat

    def pin_memory(self) -> "_Flat":
        """The DataLoader calls this, in a thread of its own."""
        return replace(self, pinned=self.buffer.pin_memory())

    def unpack(self) -> Any:
        """The batch, outside the shared buffer, which its process will use again."""
        if self.pinned is None:
            tensors = [view.clone() for view in self._views(self.buffer)]
        else:
            tensors = self._views(self.pinned)
        return _Joiner(self.structure, tensors).load()

    def _views(self, buffer: Tensor) -> list[Tensor]:
        return [buffer[a:b].view(dtype).view(shape) for a, b, dtype, shape in self.places]


class _Splitter(pickle.Pickler):
    def __init__(self, structure: io.BytesIO) -> None:
        super().__init__(structure)
        self.tensors: list[Tensor] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, Tensor):
            return None
        self.tensors.append(value)
        return len(self.tensors) - 1


class _Joiner(pickle.Unpickler):
    def __init__(self, structure: bytes, tensors: list[Tensor]) -> None:
        super().__init__(io.BytesIO(structure))
        self._tensors = tensors

    def persistent_load(self, number: int) -> Tensor:
        return self._tensors[number]


class _Loading(Dataset[Any]):
    def __init__(self, load: Callable[[Any], Any], buffers: int) -> None:
        self._load = load
        self._buffers = deque(torch.empty(0, dtype=torch.uint8) for _ in range(buffers))

    def __getitem__(self, task: Any) -> Any:
        if get_worker_info() is None:
            return self._load(task)
        try:
            return _Flat.of(self._load(task), self._next_buffer)
        except (JegalError, StorageError, OSError) as error:
            return error  # the DataLoader would put a whole traceback into its message

    def _next_buffer(self, size: int) -> Tensor:
        """They are used in turn: filling new shared memory takes six times as long as old."""
        buffer = self._buffers.popleft()
        if len(buffer) < size:
            buffer = torch.empty(size + size // 4, dtype=torch.uint8).share_memory_()
        self._buffers.append(buffer)
        return buffer[:size]


def _start_process(_: int) -> None:
    # Collecting what was inherited would copy its pages, and could free the parent's GPU memory.
    gc.freeze()


def _unchanged(result: Any) -> Any:
    return result
