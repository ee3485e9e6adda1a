"""The parts of `make gpu`. gpu.py runs each in a process, with a temporary folder of its own."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import coupling_loss
import default_loss
import loader_corpus
import loader_data
import numpy as np
import pytest
import torch
import visual_features
from generated import full_size, samples, write_language_model
from timing import median_seconds, synchronised_clock

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.jegal import Jegal
from jegal.models.precision import compute_dtype, default_device, peak_memory_mib
from jegal.settings import Settings
from jegal.storage import Location
from jegal.training.batches import Batches, collate
from jegal.training.loader import default_processes
from jegal.training.trainer import Trainer

DEVICE = default_device()
ON_GPU = DEVICE.type == "cuda"
CORES = len(os.sched_getaffinity(0))
PROCESSES = default_processes(torch.device("cuda"), CORES, remote=False)
TARGET_CLIPS, TARGET_WAITING, TARGET_FRAMES, TARGET_LOSS_SHARE = 5000, 0.1, 25_000, 0.2
# A step was measured at 62 MiB for each clip of 6 s on a CPU, and a batch's clips may last 10 s.
MIB_FOR_A_CLIP = 140
TESTS = {
    "tests/gpu/test_parity.py": "losses and gradients against the CPU",
    "tests/gpu/test_resume.py": "resuming",
    "tests/gpu/test_ranks.py": "workers over NCCL and gloo" if ON_GPU else "workers over gloo",
    "tests/models/test_gestsync.py::test_a_gpu_agrees_with_the_cpu": "visual features on a GPU",
}


class Sizes(NamedTuple):
    clips: int  # in a batch
    stored_tracks: int
    warm_up_steps: int  # which meet most shapes, and use up what the loader has read ahead
    steps: int
    repeats: int
    frames: int
    loss_batches: list[int]
    coupling_clips: int


def sizes_for_device() -> Sizes:
    if not ON_GPU:
        return Sizes(2, 4, 1, 2, 1, 8, [4], 32)
    fitting = torch.cuda.get_device_properties(DEVICE).total_memory // 2**20 // MIB_FOR_A_CLIP
    clips = min(512, 2 ** (fitting.bit_length() - 1))
    return Sizes(clips, loader_data.FEATURE_TRACKS, 40, 100, 5, 5000, [64, 512, 2048], 1024)


def heading() -> str:
    software = f"torch {torch.__version__} and transformers {version('transformers')}"
    where = f"**These are no GPU's figures.** This ran at small sizes on {CORES} CPU cores"
    if ON_GPU:
        name, count = torch.cuda.get_device_name(DEVICE), torch.cuda.device_count()
        where = f"Measured on one {name} (the host has {count}) and {CORES} CPU cores"
    return f"{where}, with {software}.\nThe weights are random, and all data is synthetic."


def write(**line: Any) -> None:
    with Path(os.environ["JEGAL_GPU_ROWS"]).open("a") as file:
        file.write(json.dumps(line) + "\n")


def report(what: str, result: str, target: str = "", met: bool = False) -> None:
    verdict = ("met" if met else "missed") if ON_GPU else "not measured"
    write(row=[what, result, target and f"{target}: {verdict}"])


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class TestRows:
    """A pytest plugin that brings the rows up to date after each test."""

    def __init__(self) -> None:
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._errors: dict[str, float] = defaultdict(float)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call" and report.passed:
            return
        (what,) = (what for path, what in TESTS.items() if report.nodeid.startswith(path))
        self._outcomes[what][report.outcome] += 1
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes[what].items())
        write(row=[f"Tests of {what}", counts, ""])
        for name, error in report.user_properties:
            self._errors[name] = np.maximum(self._errors[name], error)
            write(row=[f"Largest relative error of {name}", f"{self._errors[name]:.1e}", ""])


def tests(_: Sizes) -> None:
    options = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*options, *TESTS], plugins=[TestRows()]))


def training_parts(sizes: Sizes, *changes: str) -> tuple[ClipDataset, Jegal, Settings]:
    """The default network, and a stored corpus whose first epoch outlasts the measurement."""
    folder = Path(tempfile.mkdtemp())
    network, settings = full_size(
        write_language_model(folder),
        f"training.batch_size={sizes.clips}",
        f"training.loader_processes={PROCESSES}",
        "training.checkpoint_minutes=0",  # the trainer then yields after every step
        *changes,
    )
    root = Location.of(folder / "corpus")
    loader_corpus.write_corpus(root, sizes.stored_tracks)
    steps = 1 + sizes.repeats + sizes.warm_up_steps + sizes.steps
    loader_corpus.write_index(root, sizes.clips * steps // 2)  # a track gives three clips or more
    tracks, read = Corpus(root).tracks("train"), SampleReader(root, "rgb")
    return ClipDataset(tracks, read, settings.training, augment=True), network, settings


def loader(sizes: Sizes) -> None:
    dataset, network, _ = training_parts(sizes, "model.gesture_layers=0", "model.text_layers=0")
    batches = Batches(dataset, network, 0, PROCESSES, pinned=ON_GPU)
    with closing(batches.loader), closing(loader_corpus.clips_of_steps(batches)) as steps:
        rate = loader_data.rates(steps, sizes.steps, sizes.warm_up_steps)["wall"]
    what = f"Loader alone, with `training.loader_processes={PROCESSES}`"
    report(what + ", into pinned memory" * ON_GPU, f"{rate:,.0f} clips/s")


def step(sizes: Sizes, compiled: bool = False) -> None:
    dataset, network, settings = training_parts(sizes, f"training.compile={compiled}")
    trainer = Trainer(network, dataset, lambda _: {}, settings, DEVICE)
    loop, form = trainer.loop, "Compiled step" if compiled else "Step"
    if compiled and not ON_GPU:  # generating a CPU's code would take a minute
        torch.compiler.set_stance(force_backend="aot_eager")
        form = "Traced step (compiled without generating code)"
    what = f"{form} of {sizes.clips} clips in {type_name(loop.dtype)}"
    parts, began = [collate(network, samples(sizes.clips)).to(DEVICE)], synchronised_clock(DEVICE)
    loop.step(parts)
    report(f"{what}, the first time", f"{synchronised_clock(DEVICE) - began:.1f} s")
    seconds = median_seconds(partial(loop.step, parts), sizes.repeats, DEVICE)
    report(f"{what}, without the loader", f"{sizes.clips / seconds:,.0f} clips/s")

    def totals() -> np.ndarray:
        progress = loop.progress
        return np.array([progress.clips, progress.waiting_seconds, synchronised_clock(DEVICE)])

    loop.progress.step = 0  # so that the whole epoch lies ahead
    with closing(trainer.run()) as steps:
        list(islice(steps, sizes.warm_up_steps))
        before = totals()
        list(islice(steps, sizes.steps))
        clips, waited, seconds = totals() - before
    rate, waiting, gib = clips / seconds, waited / seconds, peak_memory_mib(DEVICE) / 1024
    report(
        f"{what}, with the loader",
        f"{rate:,.0f} clips/s, {waiting:.1%} waiting, {gib:.1f} GiB at the peak",
        f"{TARGET_CLIPS:,} clips/s with under {TARGET_WAITING:.0%} waiting",
        rate >= TARGET_CLIPS and waiting < TARGET_WAITING,
    )


def visual(sizes: Sizes) -> None:
    dtype, network = compute_dtype("auto", DEVICE), visual_features.load_network(None)
    frames = visual_features.masked_noise(sizes.frames, bar_rows=110)
    work = partial(VisualFeatures(network, DEVICE, dtype), frames)
    rate = len(frames) / median_seconds(work, sizes.repeats, DEVICE)
    report(
        f"Visual features in {type_name(dtype)}, from and to the host's memory",
        f"{rate:,.0f} frames/s",
        f"{TARGET_FRAMES:,} frames/s",
        rate >= TARGET_FRAMES,
    )


def losses(sizes: Sizes) -> None:
    for count, loss, whole in default_loss.costs(sizes.loss_batches, sizes.clips, "auto", DEVICE):
        seconds, memory = loss / whole
        report(
            f"Default loss at a batch of {count:,}",
            f"{1000 * loss[0]:,.1f} ms, {seconds:.0%} of a step, {memory:.1%} of its memory",
            f"under {TARGET_LOSS_SHARE:.0%} of each",
            max(seconds, memory) < TARGET_LOSS_SHARE,
        )
    given = argparse.Namespace(clips=sizes.coupling_clips, repeats=sizes.repeats, device=DEVICE)
    ours, plain = (coupling_loss.measure(name, given)[0] for name in ("jegal", "padded einsum"))
    report(
        f"`coupling_loss` at a batch of {sizes.coupling_clips:,}",
        f"{1000 * ours:,.1f} ms, {plain / ours:.1f}× the speed of one padded einsum",
    )


PARTS = {part.__name__: part for part in (tests, loader, visual, losses, step)}
PARTS["compiled"] = partial(step, compiled=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--clips", type=int)
    options, sizes = parser.parse_args(), sizes_for_device()
    write(heading=heading())
    PARTS[options.part](sizes._replace(clips=options.clips or sizes.clips))


if __name__ == "__main__":
    main()
