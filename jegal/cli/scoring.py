"""Scoring models, on a corpus or on the released benchmarks."""

from contextlib import ExitStack
from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from jegal.cli.options import Choices, Json, Workspace, output_file, print_json, show
from jegal.errors import JegalError

if TYPE_CHECKING:
    from jegal.evaluation.scores import Scores

_FAILURES_SHOWN = 10


def evaluate(
    model: str,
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
    model
        A folder, or an MLflow URI such as models:/jegal@champion.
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
        A .json or .csv file for the scores, or .html for a benchmark's report. May be repeated.
    """
    if benchmark or videos:
        if not (benchmark and videos):
            raise JegalError("--benchmark LIST and --videos FOLDER go together")
        if split or by or choices != Choices():
            raise JegalError("--split, --by and settings are for a corpus: a benchmark is fixed")
        _on_benchmarks([model, *corpus_or_models], benchmark, videos, out, workspace, json)
    elif len(corpus_or_models) == 1:
        _on_corpus(model, corpus_or_models[0], split or "test", by, out, choices, workspace, json)
    else:
        raise JegalError("give MODEL CORPUS, or MODEL... --benchmark LIST --videos FOLDER")


def _on_corpus(
    model: str,
    corpus: str,
    split: str,
    by: str | None,
    out: tuple[str, ...],
    choices: Choices,
    workspace: str | None,
    json: bool,
) -> None:
    settings = choices.resolve()
    from jegal.backups import writing_output
    from jegal.corpus.format import DESCRIPTION
    from jegal.corpus.reading import Corpus
    from jegal.evaluation.scores import SCORE_SUFFIXES, write_scores
    from jegal.recordings.outputs import OutputGuard
    from jegal.registry.loading import fetched
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    targets, opened = [output_file(name, SCORE_SUFFIXES) for name in out], Corpus(corpus)
    for target, _ in targets:
        manifests = map(Location.of, {source["origin"] for source in opened.sources()})
        OutputGuard("evaluate", [], [*manifests, opened.root / DESCRIPTION]).check(target)
    with fetched(model, workspace_at(workspace)) as stored:
        from jegal.jobs.evaluate import evaluate

        grouped = {"by": by} if by else {}
        scores = evaluate(
            stored, opened, split, settings.evaluation, workspace_at(workspace), **grouped
        )
    for target, suffix in targets:
        with writing_output(target) as path:
            write_scores(path, suffix, scores)
    print_scores(scores, json)


def print_scores(scores: "Scores", json: bool, **more: str) -> None:
    from jegal.evaluation.scores import score_table

    if json:
        print_json(asdict(scores) | more)
    else:
        lines = {"model": scores.model} | more
        show(score_table(scores), *(f"{name + ':':9}{text}" for name, text in lines.items()))


def _on_benchmarks(
    models: list[str],
    lists: tuple[str, ...],
    videos: str,
    out: tuple[str, ...],
    workspace: str | None,
    json: bool,
) -> None:
    from jegal.backups import write_output
    from jegal.evaluation.benchmarks.files import find_files
    from jegal.evaluation.benchmarks.lists import read_benchmarks
    from jegal.recordings.outputs import OutputGuard
    from jegal.registry.loading import fetched
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    targets = [output_file(name, (".json", ".csv", ".html")) for name in out]
    for target, _ in targets:
        OutputGuard("evaluate", [], map(Location.of, lists)).check(target)
    benchmarks, folder = read_benchmarks(lists), Location.of(videos)
    clips = [clip for benchmark in benchmarks for clip in benchmark.clips]
    if not (files := find_files(clips, folder)):
        raise JegalError(
            f"{folder} has none of the listed clips, such as {clips[0].stem}.mp4: "
            "`jegal fetch-benchmark` downloads them"
        )
    from jegal.evaluation.benchmarks.page import benchmark_page
    from jegal.evaluation.benchmarks.tables import document, printed, spreadsheet
    from jegal.jobs.benchmark import record, run_benchmarks

    with ExitStack() as held:
        stored = [held.enter_context(fetched(name, workspace_at(workspace))) for name in models]
        results = run_benchmarks(stored, benchmarks, files, folder)
    # Printed first, so that a file that cannot be written does not cost hours of work.
    print_json(document(results)) if json else show(*printed(results))
    forms = {".html": benchmark_page, ".csv": spreadsheet}
    for target, suffix in targets:
        text = forms[suffix](results) if suffix in forms else dumps(document(results), indent=2)
        write_output(target, text.encode())
    for result, model in zip(results, stored, strict=True):
        record(result, model, workspace_at(workspace))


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


COMMANDS = (evaluate, fetch_benchmark)
