"""Each feature through each interface, on an input and on one ten times larger, in seconds.

python benchmarks/features.py MODEL FOLDER [--clip VIDEO] [--rows spot:command:1 sync ...]

MODEL reads keypoints and has a sync head, as the demo's does. FOLDER keeps the inputs, which are
synthetic but for VIDEO, a talk with sound. The floor is the time in the networks and the decoder.
"""

import argparse
import inspect
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from processes import JEGAL, Cost, cost, repeat_video

import jegal

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # for the tests' corpora and Ray head

SIZES = (1, 10)
QUERY = "a big round wave"
TINY = ["training.epochs=1", "training.batch_size=12", "training.workers=1"]
TOOLS = ("embed", "spot", "speaker", "sync", "index", "search", "evaluate", "embed-video")
ROWS = [
    *((tool, interface) for tool in TOOLS for interface in ("command", "python")),
    ("embed", "pyfunc"),
    *((tool, "command") for tool in ("embed-many", "index-many", "benchmark-video")),
    *((job, way) for job in ("train", "pretrain") for way in ("command", "python", "submit")),
    *((job, way) for job in ("preprocess-video", "sweep") for way in ("command", "submit")),
    ("evaluate", "submit"),
]
FLOOR = (
    "torch.nn:Module.__call__",
    "torch:Tensor.backward",
    "torch.optim:AdamW.step",
    "jegal.models.jegal:Jegal.embed_gestures",
    "jegal.models.jegal:Jegal.embed_content",
    "jegal.diarisation.turns:voiced_spans",
    "ai_edge_litert.interpreter:Interpreter.invoke",
    "jegal.media.audio:_mono_blocks",
    "jegal.media.video:_on_the_clock",
)


def write_inputs(model: str, size: int, clip: Path | None) -> None:
    """30 s of a speaker, their index, a corpus of 112 s to a split and 3 s of video, × `size`."""
    import numpy as np

    from jegal.media.audio import write_wav
    from jegal.recordings import synthetic
    from tests.benchmark_lists import write_lists
    from tests.small import ingest

    def write_words(name: str, words: list[Any]) -> None:
        timed = [{"word": word.text, "start": word.start, "end": word.end} for word in words]
        Path(name).write_text(json.dumps({"segments": [{"words": timed}]}))

    rng = np.random.default_rng([7001, size])
    words, keypoints, audio, _ = synthetic.monologue(synthetic.new_speaker(rng), rng, 750 * size)
    np.save(f"{size}.npy", keypoints)
    write_wav(Path(f"{size}.wav"), audio)
    write_words(f"{size}.json", words)
    if clip:
        repeat_video(clip, Path(f"video-{size}.mp4"), 3 * size)
        write_words(f"video-{size}.json", [word for word in words if word.end < 3 * size - 0.5])
        (listed := Path(f"listed-{size}")).mkdir()
        names = [f"video{number:06}" for number in range(3 * size)]
        write_lists(listed, [(name, 0) for name in names])
        for name in names:
            repeat_video(clip, listed / f"{name}_0.000000-3.000000.mp4", 3)
    speakers = {"train": size, "validation": 1, "test": size}
    sources = synthetic.write_demo_sources(
        Path(f"sources-{size}").absolute(), 7002, False, speakers
    )
    ingest(sources, Path(f"corpus-{size}").absolute())
    jegal.add_to_index(model, f"{size}.npy", f"index-{size}")


def arguments(feature: str, model: str, size: int, out: str) -> list[object]:
    corpus, video = (Path(name).absolute() for name in (f"corpus-{size}", f"video-{size}.mp4"))
    many, listed = f"sources-{size}/manifest.csv", f"listed-{size}"
    training = [corpus, "--preset=small", *(f"--set={s}" for s in TINY), f"--workspace={out}"]
    return {
        "embed": ["embed", model, f"{size}.npy", f"--out={out}/out.npz"],
        "embed-video": ["embed", model, f"video-{size}.mp4", f"--out={out}/out.npz"],
        "spot": ["spot", model, f"{size}.npy", f"--out={out}/out.csv"],
        "speaker": ["speaker", model, f"{size}.npy", f"--out={out}/out.rttm"],
        "sync": ["sync", model, f"{size}.npy", f"--audio={size}.wav"],
        "index": ["index", model, f"{size}.npy", f"--out={out}/index"],
        "search": ["search", model, f"index-{size}", QUERY],
        "evaluate": ["evaluate", model, corpus],
        "embed-many": ["embed", model, many, f"--out={out}/out.parquet"],
        "index-many": ["index", model, many, f"--out={out}/index"],
        "benchmark-video": ["evaluate", model, f"--benchmark={listed}/ret.csv", "--videos", listed],
        "preprocess-video": ["preprocess", video, f"--out={out}/corpus"],
        "sweep": ["sweep", *training, "--trials=2"],
        "train": ["train", *training],
        "pretrain": ["pretrain", *training],
    }[feature]


def calls(model: str, interface: str) -> dict[str, Callable[[int], object]]:
    """The same work in Python. A model or an index is opened once."""
    from jegal.cli import main

    @cache
    def loaded() -> Any:
        if interface == "python":
            return jegal.load(model)
        from mlflow import pyfunc

        saved = Path(tempfile.mkdtemp(dir="."), "model")
        loader = "jegal.registry.pyfunc"
        pyfunc.save_model(saved, loader_module=loader, data_path=model, pip_requirements=[])
        return pyfunc.load_model(str(saved))

    def embed(video: str, audio: str, words: str) -> object:
        given = {"video": video, "audio": audio, "words": words}
        return loaded().embed(**given) if interface == "python" else loaded().predict(given)

    index = cache(lambda n: jegal.open_index(model, f"index-{n}"))
    return {
        "embed": lambda n: embed(f"{n}.npy", f"{n}.wav", f"{n}.json"),
        "embed-video": lambda n: embed(f"video-{n}.mp4", f"video-{n}.mp4", f"video-{n}.json"),
        "spot": lambda n: jegal.spot(loaded(), f"{n}.npy"),
        "speaker": lambda n: jegal.who_speaks(model, f"{n}.npy"),
        "sync": lambda n: loaded().sync(f"{n}.npy", f"{n}.wav"),
        "index": lambda n: jegal.add_to_index(model, f"{n}.npy", tempfile.mkdtemp(dir=".")),
        "search": lambda n: index(n).search(QUERY),
        # These are here for their floors.
        "evaluate": lambda n: main(["evaluate", model, f"corpus-{n}"]),
        "train": lambda n: train_here(n, pretraining=False),
        "pretrain": lambda n: train_here(n, pretraining=True),
    }


def train_here(size: int, pretraining: bool) -> None:
    """An epoch and its validation, without Ray or MLflow."""
    import torch

    from jegal.corpus.reading import Corpus
    from jegal.evaluation.validation import validating_trainer
    from jegal.models.folder import load_trainable, read_description
    from jegal.settings import resolve_settings
    from jegal.training.build import build_model, build_sync_model

    corpus, settings = Corpus(f"corpus-{size}"), resolve_settings("small", None, TINY)
    folder = Path(tempfile.mkdtemp(dir="."))
    if pretraining:
        build_sync_model(folder, corpus, settings, None, {})
    else:
        build_model(folder, corpus, settings, None, None, {})
    network = load_trainable(folder, read_description(folder))
    list(validating_trainer(network, corpus, None, settings, torch.device("cpu"), []).run(1))


class Floor:
    """Adds up the CPU time inside the functions of `FLOOR`."""

    def __init__(self) -> None:
        self.seconds, self._inside = 0.0, False
        for name in FLOOR:
            module, _, path = name.partition(":")
            holder, _, attribute = path.rpartition(".")
            owner = resolve_name(f"{module}:{holder}")
            setattr(owner, attribute, self._counted(getattr(owner, attribute)))

    def _counted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def counted(*given: Any, **named: Any) -> Any:
            if self._inside:
                return function(*given, **named)
            self._inside, began = True, time.process_time()
            try:
                result = function(*given, **named)
            finally:
                self._inside, self.seconds = False, self.seconds + time.process_time() - began
            if inspect.isgenerator(result):
                return iter(self._counted(lambda: next(result, None)), None)
            return result

        return counted


def time_calls(model: str, feature: str, interface: str, report: Path) -> None:
    call = calls(model, interface)[feature]
    call(SIZES[0])
    cells, floor = [f"first call {time.process_time():.1f} s"], Floor()
    for size in SIZES:
        began, floor.seconds = time.process_time(), 0
        call(size)
        cells.append(f"×{size} {time.process_time() - began:.3f} s, floor {floor.seconds:.3f} s")
    report.write_text(" | ".join(cells))


@contextmanager
def ray_head(folder: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Its process id, and the environment in which to submit to it."""
    from infra.stack import HOST, Stack, answers, free_ports
    from tests.servers import ray_environment, running, wait_for

    stack, log = Stack(folder), folder / "ray.log"
    (stack.ports["dashboard"],) = free_ports(1)  # the usual port may come to be another head's
    head = stack.services(cpus=2)["ray"]
    wanted = ("RAY_API_SERVER_ADDRESS", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    environment = ray_environment(folder / "home") | {k: head.environment[k] for k in wanted}
    try:
        with running(head.command, log, env=environment | {"PYTHONUNBUFFERED": "1"}) as process:
            wait_for(lambda: "Ray runtime started" in log.read_text(), "Ray")
            wait_for(lambda: all(answers(HOST, port) for port in head.ports), "Ray's dashboard")
            yield process.pid, environment
    finally:
        shutil.rmtree(stack.ray_folder, ignore_errors=True)


def time_command(model: str, feature: str, interface: str, size: int, out: Path) -> Cost:
    name, *given = arguments(feature, model, size, str(out / "out"))
    if interface == "command":
        return cost([JEGAL, name, *given])
    with ray_head(out / "head") as (head, environment):
        job = ["python", ROOT / f"workflows/{name}.py", *given]
        return cost(["ray", "job", "submit", "--", *job], head, env=environment)


def row(model: str, feature: str, interface: str, sizes: list[int]) -> str:
    cells = []
    for size in sizes if interface in ("command", "submit") else sizes[:1]:
        with tempfile.TemporaryDirectory() as out:
            if interface in ("command", "submit"):
                used = time_command(model, feature, interface, size, Path(out))
                times = f"{used.seconds:.1f} s, CPU {used.cpu_seconds:.1f} s"
                cells.append(f"×{size} {times}, {used.mebibytes:.0f} MiB")
            else:
                report = Path(out, "report")
                inside = ["--inside", feature, interface, report]
                used = cost([sys.executable, __file__, model, ".", *inside])
                cells += [report.read_text(), f"{used.mebibytes:.0f} MiB"]
    return f"| {feature} | {interface} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clip", type=lambda name: Path(name).absolute())
    parser.add_argument("--rows", nargs="+", metavar="FEATURE[:INTERFACE[:SIZE]]")
    parser.add_argument("--inside", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    os.environ["OMP_NUM_THREADS"] = "1"
    if options.inside:
        feature, interface, report = options.inside
        time_calls(options.model, feature, interface, Path(report))
        return
    for size in SIZES:
        if not Path(f"index-{size}").exists():
            write_inputs(options.model, size, options.clip)
    for wanted in [name.split(":") for name in options.rows] if options.rows else [[]]:
        for names in ROWS:
            possible = not names[0].endswith("-video") or Path("video-1.mp4").exists()
            if possible and all(a == b for a, b in zip(wanted, names, strict=False)):
                print(row(options.model, *names, [*map(int, wanted[2:] or SIZES)]), flush=True)


if __name__ == "__main__":
    main()
