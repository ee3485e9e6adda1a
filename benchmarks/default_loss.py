"""The default loss, forward and backward, as a share of a full-size step's time and memory.

python benchmarks/default_loss.py [--batches 64 512 2048] [--clips-at-once 16] [--device cuda]

The networks' cost grows in proportion to the batch, so it is measured on `--clips-at-once` clips
and multiplied. That is the cost without micro-batches, which would add a forward pass and save
memory. The loss runs on the whole batch. Times on a CPU are CPU seconds. Clips are synthetic.
"""

import argparse
import ctypes
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from generated import clip_spans, full_size, samples, write_language_model

from jegal.losses import Embedded, global_batch, jegal_loss
from jegal.models.packing import Packing
from jegal.models.precision import training_dtype
from jegal.training.batches import collate
from jegal.training.loop import Loop
from jegal.training.step import embed_batch


def resident_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def cost(work: Callable[[], object], device: torch.device, warm: bool = True) -> np.ndarray:
    """Seconds, and the MiB that `work` adds at its peak."""
    if warm:
        work()
    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before, began = torch.cuda.memory_allocated(), time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds, peak = time.perf_counter() - began, torch.cuda.max_memory_allocated()
    else:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
        before, began = resident_bytes("VmRSS"), time.process_time()
        work()
        seconds, peak = time.process_time() - began, resident_bytes("VmHWM")
    return np.array([seconds, (peak - before) / 2**20])


def embedded(count: int, width: int, device: torch.device) -> Embedded:
    spans = clip_spans(count)
    clips, sentences = Packing.of([s[-1, 1] for s in spans]), Packing.of([len(s) for s in spans])
    frames, words = (
        F.normalize(torch.randn(len(packing.owner), width, device=device)).requires_grad_()
        for packing in (clips, sentences)
    )
    origins = torch.column_stack([torch.arange(count), 0 * clips.counts, clips.counts]).to(device)
    spans = torch.from_numpy(np.concatenate(spans)).to(device)
    return Embedded(frames, clips.to(device), words, sentences.to(device), spans, origins)


def costs(
    batches: list[int], at_once: int, precision: str, device: torch.device
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each batch's size, with the `cost` of its loss and of its whole step."""
    with tempfile.TemporaryDirectory() as folder:
        language_model = write_language_model(Path(folder))
        network, settings = full_size(language_model, f"training.precision={precision}")
        loop = Loop(network, settings, device)
        loop.step([collate(network, samples(4))])  # so that gradients and moments exist

        def networks_cost(count: int) -> np.ndarray:
            batch = collate(network, samples(count)).to(device)

            def work() -> None:
                own = embed_batch(network, batch, loop.dtype)
                (own.frames.sum() + own.words.sum() + own.sync.sum()).backward()

            return cost(work, device) / count

        each_clip = {n: networks_cost(n) for n in {min(at_once, n) for n in batches}}
    # The weights, their gradients and two moments, in float32.
    state_mib = 16 * sum(parameter.numel() for parameter in network.parameters()) / 2**20
    fixed = np.array([cost(loop.optimizer.step, device)[0], state_mib])

    for count in batches:
        own = embedded(count, settings.model.width, device)

        def work(own: Embedded = own) -> None:
            total = jegal_loss(own, global_batch(own), settings.loss, loop.dtype)["loss"]
            torch.autograd.grad(total, [own.frames, own.words])

        loss = cost(work, device, warm=device.type == "cuda" or count <= 64)
        yield count, loss, loss + fixed + count * each_clip[min(at_once, count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[64, 512, 2048])
    parser.add_argument("--clips-at-once", type=int, help="by default 16, or 512 on a GPU")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    device = torch.device(options.device)
    at_once = options.clips_at_once or (512 if device.type == "cuda" else 16)
    dtype = training_dtype(options.precision, device)
    print(f"{dtype}, with the networks measured on at most {at_once} clips\n")
    print(
        "| Batch | Loss, s | Step, s | Share | Loss, MiB | Step, MiB | Share |\n" + "|---" * 7 + "|"
    )
    for count, loss, step in costs(options.batches, at_once, options.precision, device):
        seconds, memory = loss / step
        print(
            f"| {count:,} | {loss[0]:.3g} | {step[0]:.3g} | {seconds:.0%} "
            f"| {loss[1]:,.0f} | {step[1]:,.0f} | {memory:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
