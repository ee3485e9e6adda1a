"""Each feature through each interface, on an input and on one ten times larger, in seconds.

    python benchmarks/features.py MODEL FOLDER [--clip VIDEO] [--rgb MODEL] [--rows spot:command:1]

MODEL reads keypoints and has a sync head, as the demo's does, and --rgb is a model that reads
pictures. FOLDER keeps the inputs, which are synthetic but for VIDEO, a talk with sound. The floor
is the CPU time inside the networks and the decoders.
"""

import argparse
import inspect
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from functools import cache, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from processes import JEGAL, cost, repeat_video

import jegal

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # for the tests' corpora and Ray head

SIZES = (1, 10)
QUERY = "a big round wave"
EPOCH = ["training.epochs=1", "training.batch_size=12"]
REGISTERED = "models:/jegal@champion"
JOBS = ("preprocess-video", "pretrain", "train", "sweep", "evaluate")
FLOOR = (
    "torch.nn:Module.__call__",
    "torch:Tensor.backward",
    "torch.optim:AdamW.step",
    "jegal.models.jegal:Jegal.embed_gestures",
    "jegal.models.jegal:Jegal.embed_content",
    "jegal.diarisation.turns:voiced_spans",
    "ai_edge_litert.interpreter:Interpreter.invoke",
    "onnxruntime:InferenceSession.run",
    "numpy:load",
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
        (videos := Path(f"listed-{size}")).mkdir()
        names = [f"video{number:06}" for number in range(3 * size)]
        write_lists(videos, [(name, 0) for name in names])
        for name in names:
            repeat_video(clip, videos / f"{name}_0.000000-3.000000.mp4", 3)
    speakers = {"train": size, "validation": 1, "test": size}
    sources = synthetic.write_demo_sources(
        Path(f"sources-{size}").absolute(), 7002, False, speakers
    )
    ingest(sources, Path(f"corpus-{size}").absolute())
    jegal.add_to_index(model, f"{size}.npy", f"index-{size}")
    jegal.track(f"{size}.npy", f"table-{size}.csv")
    first_half = [g for g in jegal.annotate(f"{size}.npy").gestures if g.end < 15 * size]
    rows = (f"{gesture.start},{gesture.end}\n" for gesture in first_half)
    Path(f"labels-{size}.csv").write_text("start,end\n" + "".join(rows))
    if not Path("workspace").exists():
        jegal.train(f"corpus-{size}", preset="small", settings=EPOCH, workspace="workspace")


def commands(model: str, rgb: str, size: int, out: Path) -> dict[str, list[object]]:
    corpus, video = (Path(name).absolute() for name in (f"corpus-{size}", f"video-{size}.mp4"))
    array, many, lists = f"{size}.npy", f"sources-{size}/manifest.csv", f"listed-{size}"
    training = [corpus, "--preset=small", *(f"--set={s}" for s in EPOCH), f"--workspace={out}"]
    table, vectors = f"--out={out}/out.csv", f"--out={out}/out.npz"
    return {
        "annotate": ["annotate", array, table],
        "annotate-table": ["annotate", f"table-{size}.csv", table],
        "annotate-labels": ["annotate", array, f"--labels=labels-{size}.csv", table],
        "annotate-many": ["annotate", many, table],
        "annotate-video": ["annotate", video, table],
        "annotate-page-video": ["annotate", video, f"--out={out}/out.html"],
        "track-video": ["track", video, table],
        "embed": ["embed", model, array, vectors],
        "embed-registered": ["embed", REGISTERED, array, vectors, "--workspace=workspace"],
        "embed-many": ["embed", model, many, f"--out={out}/out.parquet"],
        "embed-video": ["embed", model, video, vectors],
        "embed-rgb-video": ["embed", rgb, video, vectors],
        "spot": ["spot", model, array, table],
        "spot-video": ["spot", model, video, table],
        "speaker": ["speaker", model, array, f"--out={out}/out.rttm"],
        "speaker-video": ["speaker", model, video, f"--out={out}/out.rttm"],
        "sync": ["sync", model, array],
        "sync-many": ["sync", model, many, table],
        "sync-video": ["sync", model, video],
        "index": ["index", model, array, f"--out={out}/index"],
        "index-many": ["index", model, many, f"--out={out}/index"],
        "search": ["search", model, f"index-{size}", QUERY],
        "preprocess-video": ["preprocess", video, f"--out={out}/corpus"],
        "inspect": ["inspect", corpus, f"--out={out}/report.html"],
        "convert": ["convert", corpus, f"--out={out}/corpus"],
        "pretrain": ["pretrain", *training],
        "train": ["train", *training],
        "train-two-workers": ["train", *training, "--set=training.workers=2"],
        "sweep": ["sweep", *training, "--trials=2"],
        "evaluate": ["evaluate", model, corpus],
        "benchmark-video": ["evaluate", model, f"--benchmark={lists}/ret.csv", "--videos", lists],
        "export": ["export", model, f"--out={out}/model"],
    }


def calls(model: str, rgb: str, out: Path) -> dict[str, Callable[[int], object]]:
    """The same work in Python. A model or an index is opened once."""

    @cache
    def served() -> Any:
        from mlflow import pyfunc

        loader = "jegal.registry.pyfunc"
        pyfunc.save_model(out / "saved", loader_module=loader, data_path=model, pip_requirements=[])
        return pyfunc.load_model(str(out / "saved"))

    def new_folder() -> str:
        return tempfile.mkdtemp(dir=out)

    def training(function: str) -> Callable[[int], object]:
        return lambda n: getattr(jegal, function)(
            f"corpus-{n}", preset="small", settings=EPOCH, workspace=new_folder()
        )

    load = cache(lambda name: jegal.load(name))
    index = cache(lambda n: jegal.open_index(model, f"index-{n}"))
    return {
        "annotate": lambda n: jegal.annotate(f"{n}.npy"),
        "annotate-video": lambda n: jegal.annotate(f"video-{n}.mp4"),
        "track-video": lambda n: jegal.track(f"video-{n}.mp4", f"{new_folder()}/out.csv"),
        "embed": lambda n: load(model).embed(f"{n}.npy", f"{n}.wav", f"{n}.json"),
        "embed-pyfunc": lambda n: served().predict(
            {"video": f"{n}.npy", "audio": f"{n}.wav", "words": f"{n}.json"}
        ),
        "embed-video": lambda n: load(model).embed(f"video-{n}.mp4", words=f"video-{n}.json"),
        "embed-rgb-video": lambda n: load(rgb).embed(f"video-{n}.mp4", words=f"video-{n}.json"),
        "spot": lambda n: load(model).spot(f"{n}.npy"),
        "speaker": lambda n: load(model).who_speaks(f"{n}.npy"),
        "sync": lambda n: load(model).sync(f"{n}.npy"),
        "index": lambda n: jegal.add_to_index(load(model), f"{n}.npy", new_folder()),
        "search": lambda n: index(n).search(QUERY),
        "preprocess-video": lambda n: jegal.preprocess(f"video-{n}.mp4", new_folder()),
        "pretrain": training("pretrain"),
        "train": training("train"),
        "evaluate": lambda n: jegal.evaluate(load(model), f"corpus-{n}"),
    }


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


def time_calls(call: Callable[[int], object]) -> str:
    def seconds(size: int) -> float:
        began = time.perf_counter()
        call(size)
        return time.perf_counter() - began

    def floor_seconds(size: int) -> float:
        floor.seconds = 0
        call(size)
        return floor.seconds

    first, again = seconds(SIZES[0]), list(map(seconds, SIZES))
    os.environ["JEGAL_EXECUTOR"] = "process"  # the floor is counted in this process only
    floor = Floor()
    floors = list(map(floor_seconds, SIZES))
    return f"first {first:.1f} s | again {listed(again, '.3g')} s | floor {listed(floors, '.3g')} s"


def listed(figures: Iterable[float], form: str) -> str:
    return ", ".join(format(figure, form) for figure in figures)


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


def row(given: argparse.Namespace, feature: str, interface: str, sizes: Iterable[int]) -> str:
    if interface == "python":
        with tempfile.TemporaryDirectory() as out:
            options = [given.model, ".", f"--rgb={given.rgb}", "--inside", feature, out]
            cost([sys.executable, __file__, *options])
            return Path(out, "report").read_text()
    costs = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
            name, *options = commands(given.model, given.rgb, size, Path(out, "out"))[feature]
            if interface == "command":
                costs.append(cost([JEGAL, name, *options]))
            else:
                head, environment = stack.enter_context(ray_head(Path(out, "head")))
                job = ["python", ROOT / f"workflows/{name}.py", *options]
                costs.append(cost(["ray", "job", "submit", "--", *job], head, env=environment))
    seconds, cpu, memory = zip(*costs, strict=True)
    return f"{listed(seconds, '.1f')} s | CPU {listed(cpu, '.1f')} s | {listed(memory, '.0f')} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clip", type=lambda name: Path(name).absolute())
    parser.add_argument("--rgb", type=os.path.abspath)
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="FEATURE[:INTERFACE[:SIZE]]")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(given.folder)
    if given.inside:
        feature, out = given.inside[0], Path(given.inside[1])
        (out / "report").write_text(time_calls(calls(given.model, given.rgb, out)[feature]))
        return
    for size in SIZES:
        if not Path(f"labels-{size}.csv").exists():
            write_inputs(given.model, size, given.clip)
    features = {"command": commands("", "", 1, Path()), "python": calls("", "", Path())}
    rows = [(name, way) for way, names in (features | {"submit": JOBS}).items() for name in names]
    for wanted in (pattern.split(":") for pattern in given.rows):
        for feature, interface in rows:
            lacking = ("video" in feature and not given.clip) or (
                "rgb" in feature and not given.rgb
            )
            if not lacking and all(map(fnmatch, (feature, interface), wanted)):
                cells = row(given, feature, interface, map(int, wanted[2:] or SIZES))
                print(f"| {feature} | {interface} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
