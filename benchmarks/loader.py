"""Clips a second from a stored corpus to packed batches, beside bare reads of the same bytes.

python benchmarks/loader.py [features] [s3] [pretrain] [memory]

The tracks are synthetic, and last 30 s. Local files are in the page cache, and S3 is SeaweedFS
behind a proxy that adds 25 ms to each request. The CPU time includes the loader's processes, and
the copy out of shared memory that pinning would make on a GPU host.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import loader_data as data
import psutil
import torch
from loader_corpus import clips_of_steps, write_corpus, write_index

from jegal.corpus import format
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.feature_files import FeatureFiles
from jegal.corpus.reading import CROPS, Corpus
from jegal.corpus.samples import SampleReader
from jegal.media.mel import log_mel
from jegal.media.video import encode_frames
from jegal.models.gestsync.networks import sync_network
from jegal.models.jegal import Inputs, Jegal
from jegal.settings import resolve_settings
from jegal.storage import Location
from jegal.training.batches import Batches
from jegal.training.sync import SyncBatches
from jegal.workspace import copy_folder

REPOSITORY = Path(__file__).parents[1]
PARTS = ("features", "s3", "pretrain", "memory")
TRAINING = ["training.batch_size=64", "training.modality_drop=0.5"]


def training_parts(root: Location) -> tuple[ClipDataset, Jegal]:
    settings = resolve_settings("keypoints", None, TRAINING)
    inputs = Inputs(visual="rgb", visual_shape=(data.FEATURE_WIDTH,), text_width=768)
    tracks, read = Corpus(root).tracks("train"), SampleReader(root, "rgb")
    return ClipDataset(tracks, read, settings.training, augment=True), Jegal(settings.model, inputs)


def bare_reads(root: Location, dataset: ClipDataset) -> Iterator[int]:
    """One system call for each clip's features, and one for its sound if it keeps that."""
    files, steps = FeatureFiles(root, "rgb"), []
    for batch in dataset.batches:
        steps.append((reads := [], len(batch)))
        for clip in dataset.clips(dataset.plan[batch]):
            stored, address = files.find(clip.track), clip.track.address
            assert stored and address.audio_offset
            places = [(stored.file, stored.offset, 2 * stored.width)]
            places += [
                (format.tracks_file(root, address.file), address.audio_offset, 1280)
            ] * clip.audio
            reads += [
                (f.path, size * clip.frames, at + size * clip.first) for f, at, size in places
            ]
    with ExitStack() as stack:
        paths = {path for reads, _ in steps for path, _, _ in reads}
        opened = {path: stack.enter_context(Path(path).open("rb")).fileno() for path in paths}
        while True:
            for reads, clips in steps:
                for path, length, offset in reads:
                    os.pread(opened[path], length, offset)
                yield clips


def show(name: str, rate: float, baseline: float | None = None) -> None:
    print(
        f"  {name:52} {rate:8.1f}" + (f" {rate / baseline:6.2f}×" if baseline else ""), flush=True
    )


def features(root: Location) -> None:
    dataset, network = training_parts(root)
    new = [data.rates(clips_of_steps(Batches(dataset, network, 0, n)), 120, 20) for n in (0, 1, 2)]
    (batch,), began = next(Batches(dataset, network)(0, 0)), time.process_time()
    for _ in range(5):
        log_mel(batch.content.audio.rows.flatten())
    frames_of_clip = (dataset.plan["stop"] - dataset.plan["first"])[
        dataset.plan["audio"]
    ].sum() / len(dataset)
    mel_seconds = (time.process_time() - began) / 5 / len(batch.content.audio.rows) * frames_of_clip
    print("RGB features, clips for each second of CPU time")
    bare = data.rates(bare_reads(root, dataset), 120)["cpu"]
    show("bare reads", bare)
    show("in the trainer's process", new[0]["cpu"], bare)
    show("in a loader process", new[1]["cpu"], bare)
    show(
        "the same, with the device's log-mel done by a CPU",
        1 / (1 / new[1]["cpu"] + mel_seconds),
        bare,
    )
    print("RGB features, clips a second")
    show("one loader process", new[1]["wall"])
    show("two, which need a third core for the trainer's copy", new[2]["wall"], new[1]["wall"])
    one, two = (side_by_side(Batches(dataset, network), workers) for workers in (1, 2))
    show("one trainer that loads for itself", one)
    show("two", two, one)


def side_by_side(batches: Batches, processes: int) -> float:
    """Clips a second of that many processes together, of which each loads the same 150 steps."""
    context = get_context("fork")
    clips = context.Array("q", processes)

    def load(number: int) -> None:
        clips[number] = sum(islice(clips_of_steps(batches), 150))

    started = [context.Process(target=load, args=(number,)) for number in range(processes)]
    began = time.perf_counter()
    for process in started:
        process.start()
    for process in started:
        process.join()
    return sum(clips[:]) / (time.perf_counter() - began)


def s3(root: Location) -> None:
    bucket = Location.of("s3://jegal")
    copy_folder(root, bucket / "corpus")
    dataset, network = training_parts(bucket / "corpus")
    print("S3 at 25 ms a request, clips a second")
    for processes in (1, 2):
        rate = data.rates(clips_of_steps(Batches(dataset, network, 0, processes)), 30, 4)["wall"]
        show(f"{processes} loader process(es), with no cache", rate)
    assert isinstance(dataset.read, SampleReader)
    with dataset.read.caching(2**30):
        steps = clips_of_steps(Batches(dataset, network, 0, 1))
        show("one, while the cache fills", data.rates(steps, len(dataset.batches), 0)["wall"])
        show("one, in later epochs", data.rates(steps, 50)["wall"])


def pretrain(root: Location) -> None:
    for kind in ("light", "paper"):
        assignments = [f"sync.network={kind}", "sync.input=rgb", "training.batch_size=2"]
        settings = resolve_settings("keypoints", None, assignments)
        network = sync_network(settings.sync, None)
        tracks, read = Corpus(root).tracks()[: data.CROP_TRACKS], SampleReader(root, CROPS)
        dataset = ClipDataset(tracks, read, settings.training, augment=True)
        batches = SyncBatches(dataset, network, settings, processes=1)
        new = data.rates((len(parts[0].visual) for parts in batches(0, 0)), 12, 4)["cpu"]
        (part,), began = next(batches(0, 0)), time.process_time()
        part.inputs(network, settings.sync)
        moved = (time.process_time() - began) / len(part.visual)
        print(f"RGB pretrain with the {kind} network, clips for each second of CPU time")
        show("in a loader process", new)
        show("the same, with the device's work done by a CPU", 1 / (1 / new + moved))


def memory(root: Location) -> None:
    print("A trainer and two loader processes, without the steps")
    for tracks in (10_000, 100_000):
        write_index(root, tracks)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(f"  {tracks} tracks: {fresh.submit(_memory, root).result()}", flush=True)


def _memory(root: Location) -> str:
    torch.set_num_threads(1)
    dataset, network = training_parts(root)
    began, plan = time.process_time(), dataset.for_epoch(1).plan
    drawn = f"{len(plan)} clips drawn in {time.process_time() - began:.2f} s"
    steps = clips_of_steps(Batches(dataset, network, 0, 2))
    list(islice(steps, 100))
    own, *children = (
        p.memory_full_info() for p in [psutil.Process(), *psutil.Process().children()]
    )
    total, private = sum(m.pss for m in [own, *children]), max(m.uss for m in children)
    return (
        f"{drawn} and kept in {plan.nbytes >> 20} MiB; {total >> 20} MiB in all, "
        f"and {private >> 20} MiB of a loader process are its own"
    )


@contextmanager
def slow_s3(folder: Path) -> Iterator[None]:
    sys.path.append(str(REPOSITORY))
    from infra.s3_proxy import s3_proxy
    from tests.servers import seaweed

    folder.mkdir()
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "benchmark")
    os.environ.update(keys, AWS_DEFAULT_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    with seaweed(folder) as endpoint, s3_proxy(endpoint, delay=0.025) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL_S3"] = proxy.endpoint
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    if not set(parts := parser.parse_args().parts or PARTS) <= set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        root = Location.of(folder / "corpus")
        write_corpus(root, data.FEATURE_TRACKS, encode_frames(data.crop_frames()))
        if "s3" in parts:
            stack.enter_context(slow_s3(folder / "s3"))
        for part in (features, pretrain, s3, memory):
            if part.__name__ in parts:
                part(root)


if __name__ == "__main__":
    main()
