"""Commands that run end to end, from preprocessing to scoring."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from jegal.cli.options import Asr, Choices, Json, Reading, RunOptions
from jegal.cli.scoring import print_scores
from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.jobs.runs import Request

log = logging.getLogger(__name__)

_DEMO_SETTINGS = {
    "model.backbone": None,
    "preprocess.crops": False,
    "training.epochs": 8,
    "training.max_clip_seconds": 4,
    "training.workers": 2,
}


def run(
    source: str,
    /,
    *,
    reading: Reading = Reading(),
    asr: Asr = None,
    choices: Choices = Choices(),
    options: RunOptions = RunOptions(),
    json: Json = False,
) -> None:
    """Preprocess recordings, train a model, register it and score it.

    Parameters
    ----------
    source
        A folder of videos or a manifest, local or s3://.
    """
    with _request(choices, options, asr=asr) as request:
        _end_to_end(source, request, json, reading)


def demo(
    *,
    shuffle_pairs: bool = False,
    speakers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1000))] = None,
    choices: Choices = Choices(),
    options: RunOptions = RunOptions(),
    json: Json = False,
) -> None:
    """Run end to end on a synthetic corpus with planted gestures, with the small preset.

    Parameters
    ----------
    shuffle_pairs
        Train on gestures that belong to other sentences. Scores should fall to their controls.
    speakers
        How many to train on, with held-out ones in proportion. A few check an installation
        quickly, and learn little.
    """
    name = "synthetic-shuffled" if shuffle_pairs else "synthetic"
    name += f"-{speakers}" if speakers else ""
    with _request(choices, options, "small", _DEMO_SETTINGS, "jegal-demo") as request:
        from jegal.recordings.synthetic import SPEAKERS, write_demo_sources
        from jegal.workspace import exclusively

        manifest = request.workspace / f"demo/{name}/manifest.csv"
        if not manifest.is_local:
            raise JegalError("the demo needs a local --workspace")
        with exclusively(manifest.parent):
            if not manifest.exists():
                log.info("Generating synthetic speakers in %s.", manifest.parent)
                usual = SPEAKERS["train"]
                counts = {
                    k: math.ceil(n * (speakers or usual) / usual) for k, n in SPEAKERS.items()
                }
                folder = Path(manifest.parent.path)
                write_demo_sources(folder, shuffled=shuffle_pairs, speakers=counts)
        _end_to_end(str(manifest), request, json)


@contextmanager
def _request(
    choices: Choices,
    options: RunOptions,
    preset: str | None = None,
    defaults: dict[str, Any] | None = None,
    register_as: str = "jegal",
    asr: str | None = None,
) -> Iterator["Request"]:
    from jegal.api.opening import model_files
    from jegal.jobs.runs import make_request

    with model_files(options.init, options.workspace) if options.init else nullcontext() as init:
        yield make_request(
            choices.preset or preset, choices.config, choices.assignments(asr), init,
            options.name, options.register_as or register_as, options.workspace, defaults,
        )  # fmt: skip


def _end_to_end(source: str, request: "Request", json: bool, reading: Reading = Reading()) -> None:
    from jegal.jobs.runs import digest
    from jegal.recordings.sources import list_sources
    from jegal.storage import Location

    settings, origin = request.settings, Location.of(source)
    if len(list_sources(source)) < 3:
        raise JegalError(f"{source} is too small to split: training needs at least 3 recordings")
    made_from = f"{origin} {settings.preprocess.model_dump_json()}"
    folder = request.workspace / f"corpora/{digest(made_from.encode())}"

    from jegal.corpus.reading import Corpus
    from jegal.jobs.end_to_end import check_models, train_and_score
    from jegal.jobs.preprocess import preprocess, report
    from jegal.registry.client import Registry

    check_models(request)
    registry = Registry(request.workspace)
    heatmap = request.workspace / "heatmap.png"
    report(preprocess(source, folder, settings.preprocess, **reading.options()))
    scores = train_and_score(Corpus(folder), request, "test", heatmap)
    print_scores([scores], json, corpus=str(folder), heatmap=str(heatmap), mlflow=registry.viewer)
