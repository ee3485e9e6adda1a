"""Scoring models, on a corpus or on the released benchmarks."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import jegal
from jegal.cli.options import Choices, Json, Model, Workspace, output_file, print_json, show
from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.evaluation.scores import Scores

_FAILURES_SHOWN = 10


def evaluate(
    model: Model,
    /,
    *corpus_or_models: str,
    benchmark: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    videos: str | None = None,
    split: str | None = None,
    by: str | None = None,
    out: tuple[str, ...] = (),
    choices: Choices = Choices(),
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Score retrieval, spotting and active speaker, each beside its controls.

    Parameters
    ----------
    corpus_or_models
        A folder that `jegal preprocess` wrote. With --benchmark, any more models instead.
    benchmark
        Lists to score on: any of AVS-Ret, AVS-Spot, AVS-Asd and GRW's two, as .csv files.
    videos
        The folder of the lists' clips: downloads, or the authors' crops.
    split
        Of a corpus: train, validation, test (the default) or all.
    by
        Also score each value of this manifest column, such as language.
    out
        A .json, .csv or .html file for the scores. May be repeated.
    """
    if bool(benchmark) != bool(videos):
        raise JegalError("--benchmark LIST and --videos FOLDER go together")
    if benchmark and (split or by or choices != Choices()):
        raise JegalError("--split, --by and settings are for a corpus: a benchmark is fixed")
    if not benchmark and len(corpus_or_models) != 1:
        raise JegalError("give MODEL CORPUS, or MODEL... --benchmark LIST --videos FOLDER")
    from jegal.corpus.format import DESCRIPTION
    from jegal.corpus.reading import Corpus
    from jegal.evaluation.writing import write_scores

    if videos:
        _check_outputs(out, benchmark)
        models = [model, *corpus_or_models]
        results = jegal.benchmark(models, benchmark, videos, workspace=workspace)
    else:
        corpus = Corpus(corpus_or_models[0])
        manifests = corpus.source_column("origin").unique().to_pylist() if out else ()
        _check_outputs(out, [*manifests, str(corpus.root / DESCRIPTION)])
        split, given = split or "test", choices.keywords()
        results = [jegal.evaluate(model, corpus, split, by=by, workspace=workspace, **given)]
    # Printed first, so that a file that cannot be written does not cost hours of work.
    print_scores(results, json)
    for name in out:
        write_scores(name, results)


def _check_outputs(out: Iterable[str], inputs: Iterable[str]) -> None:
    from jegal.evaluation.writing import SUFFIXES
    from jegal.recordings.outputs import OutputGuard
    from jegal.storage import Location

    guard = OutputGuard("evaluate", [], map(Location.of, inputs))
    for name in out:
        guard.check(output_file(name, SUFFIXES)[0])


def print_scores(results: list["Scores"], json: bool, **more: str) -> None:
    from jegal.evaluation.writing import document, printed

    if json:
        print_json(document(results) | more)
    else:
        show(*printed(results), *(f"{name + ':':9}{text}" for name, text in more.items()))


def fetch_benchmark(
    benchmark: str, /, *more: str, videos: str, mirror: str | None = None, json: Json = False
) -> None:
    """Download the clips of benchmark lists. A rerun gets only what is missing.

    Parameters
    ----------
    benchmark
        A list's .csv file, or its http(s) address.
    more
        Any more lists.
    videos
        The folder to fill. Lists given by address are saved there too.
    mirror
        In place of YouTube: the address of a folder of files named ID.mp4, or one with {id} in it.
    """
    from jegal.jobs.fetch_benchmark import FAILURES, fetch_benchmarks
    from jegal.storage import Location
    from jegal.workspace import check_lasting

    folder = Location.of(videos)
    check_lasting(folder, "--videos")
    done = fetch_benchmarks([benchmark, *more], folder, mirror)
    if json:
        print_json(asdict(done))
        return
    show(
        f"{done.downloaded} clip(s) downloaded, {done.skipped} already there, "
        f"{len(done.failed)} failed.",
        *("{clip}: {reason}".format(**failure) for failure in done.failed[:_FAILURES_SHOWN]),
        *([f"All failures are in {folder / FAILURES}."] if done.failed else []),
    )
