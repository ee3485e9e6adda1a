"""`jegal.losses.coupling_loss` against one padded einsum, forward and backward.

python benchmarks/coupling_loss.py [--clips 1024] [--device cuda]

Each runs in a process of its own, so that its peak memory can be told apart.
"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import torch
import torch.nn.functional as F
from timing import median_seconds
from torch import Tensor

from jegal.losses import coupling_loss


def padded_einsum(gestures: Tensor, contents: Tensor, counts: Tensor, temperature: float) -> Tensor:
    present = torch.arange(gestures.shape[1], device=counts.device) < counts[:, None]
    cosines = torch.einsum(
        "aid,bjd->aibj", F.normalize(gestures, dim=2), F.normalize(contents, dim=2)
    )
    best = cosines.masked_fill_(~present, -torch.inf).max(3).values
    scores = (best * present[..., None]).sum(1) / counts[:, None]
    return F.cross_entropy(scores / temperature, torch.arange(len(counts), device=counts.device))


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(name: str, options: argparse.Namespace) -> tuple[float, int, float, Tensor]:
    loss_of = {"padded einsum": padded_einsum, "jegal": coupling_loss}[name]
    device = torch.device(options.device)
    torch.manual_seed(0)
    counts = torch.randint(5, 21, (options.clips,)).to(device)
    words = [torch.randn(options.clips, 20, 512).to(device).requires_grad_() for _ in range(2)]
    before, last = peak_bytes(device), []

    def step() -> None:
        last.clear()
        loss = loss_of(words[0], words[1], counts, 0.07)
        last.extend([loss.detach(), *torch.autograd.grad(loss, words)])

    seconds = median_seconds(step, options.repeats, device)
    return seconds, peak_bytes(device) - before, last[0].item(), torch.cat(last[1:]).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    options, results = parser.parse_args(), []
    for name in ("padded einsum", "jegal"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(result := process.submit(measure, name, options).result())
        print(f"{name:14} {result[0]:7.2f} s {result[1] / 2**20:7.0f} MiB  loss {result[2]:.6f}")
    theirs, ours = results
    error = torch.tensor(ours[3] - theirs[3]).norm() / torch.tensor(theirs[3]).norm()
    print(f"{theirs[0] / ours[0]:.1f}× the speed, 1/{theirs[1] / ours[1]:.1f} of the memory")
    print(f"gradients differ by {error:.1e}, relatively")


if __name__ == "__main__":
    main()
