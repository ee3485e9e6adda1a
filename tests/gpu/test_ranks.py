"""Workers in a real process group get the gradient of one CPU, and resume."""

from contextlib import contextmanager
from unittest.mock import Mock, patch

import torch
import torch.distributed as dist

from tests.gpu.trainers import (
    CPU,
    GPUS,
    TOLERANCES,
    check_resume,
    first_step,
    first_step_on_cpu,
    relative_error,
)

# The paper's networks also share the statistics of batch norm.
CASES = ["train keypoints", "train paper", "pretrain paper"]
# Each backend's ranks. NCCL refuses two on one GPU, so that case is left to gloo.
GROUPS = [("nccl", GPUS)] if GPUS else [("gloo", 1)]
GROUPS += [("gloo", 2)] * (GPUS < 2)


class OneAsSeveral(int):
    """A count of 1 that fails the checks by which a lone worker skips its collectives."""

    def __eq__(self, other):
        return False

    def __gt__(self, other):
        return True


@contextmanager
def always_communicating(ranks):
    spy = Mock(wraps=dist, get_world_size=lambda: ranks if ranks > 1 else OneAsSeveral(1))
    with patch("jegal.losses.gather.dist", spy):
        yield
    assert spy.all_gather.called


def as_rank(rank, folder, text_encoder):
    torch.set_num_threads(max(1, torch.get_num_threads() // max(2, GPUS)))
    torch.backends.cudnn.allow_tf32 = False
    device = torch.device("cuda", rank % GPUS) if GPUS else CPU
    if GPUS:
        torch.cuda.set_device(device)  # which is where the validation scores are broadcast
    wanted = torch.load(folder / "wanted", mmap=True)
    for backend, ranks in GROUPS:
        if rank >= ranks:
            continue
        dist.init_process_group(
            backend,
            f"file://{folder}/{backend}-{ranks}",
            rank=rank,
            world_size=ranks,
            device_id=device if backend == "nccl" else None,
        )
        with always_communicating(ranks):
            for case in CASES:
                found = first_step(case, text_encoder, device, workers=ranks)
                errors = [*map(relative_error, found, wanted[case])]
                for error, allowed in zip(errors, TOLERANCES["float32"], strict=True):
                    assert error < allowed, (backend, ranks, case, errors)
            check_resume(CASES[0], text_encoder, device, folder / f"state-{rank}", workers=ranks)
        dist.destroy_process_group()


def test_every_gpu_as_a_rank(text_encoder, tmp_path):
    torch.save({case: first_step_on_cpu(case, text_encoder) for case in CASES}, tmp_path / "wanted")
    torch.cuda.empty_cache()
    torch.multiprocessing.spawn(as_rank, (tmp_path, text_encoder), max(2, GPUS))
