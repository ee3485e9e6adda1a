"""Training and scoring."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from jegal.cli.options import Choices, Json, RunOptions, Workspace, output_file, print_json, show

if TYPE_CHECKING:
    from jegal.reports.scores import Scores


def train(
    corpus: str,
    /,
    *,
    choices: Choices = Choices(),
    options: RunOptions = RunOptions(),
    json: Json = False,
) -> None:
    """Train JEGAL, register its best epoch, and score that on the validation split.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote.
    """
    with options.request(choices) as request:
        from jegal.corpus.reading import Corpus

        opened = Corpus(corpus)
        from jegal.pipelines.chain import train_and_score

        print_scores(train_and_score(opened, request, "validation"), json)


def sweep(
    corpus: str,
    /,
    *,
    trials: int = 16,
    over: tuple[str, ...] = (),
    choices: Choices = Choices(),
    options: RunOptions = RunOptions(),
    json: Json = False,
) -> None:
    """Search settings with Optuna, stop poor trials early, and register the best.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote.
    trials
        How many to run. A larger number extends a finished sweep.
    over
        A setting to search: KEY=LOW:HIGH, KEY=log:LOW:HIGH or KEY=A,B,C. May be repeated.
        By default, loss.beta, loss.padding_frames and loss.temperature.
    """
    with options.request(choices) as request:
        from jegal.corpus.reading import Corpus
        from jegal.settings.space import search_space

        space, opened = search_space(over, request.settings), Corpus(corpus)
        from jegal.pipelines.chain import score_registered
        from jegal.pipelines.sweep import sweep
        from jegal.reports.sweep import trial_table

        swept = sweep(opened, request, space, trials)
        scores = score_registered(swept.model, opened, request, "validation")
    if json:
        print_json(asdict(scores) | {"trials": swept.trials, "report": str(swept.folder)})
    else:
        show(trial_table(swept.trials))
        print_scores(scores, json, report=str(swept.folder))


def evaluate(
    model: str,
    corpus: str,
    /,
    *,
    split: str = "test",
    out: str | None = None,
    choices: Choices = Choices(),
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Score retrieval, spotting and active speaker, each beside its controls.

    Parameters
    ----------
    model
        A folder, or an MLflow URI such as models:/jegal@champion.
    corpus
        A folder that `jegal preprocess` wrote.
    split
        train, validation, test or all.
    out
        A .json or .csv file for the scores.
    """
    settings = choices.resolve()
    from jegal.corpus.reading import Corpus
    from jegal.platform.loading import fetched
    from jegal.platform.workspace import workspace_at
    from jegal.reports.scores import SCORE_SUFFIXES, write_scores

    target, opened = output_file(out, SCORE_SUFFIXES) if out else None, Corpus(corpus)
    with fetched(model, workspace_at(workspace)) as stored:
        from jegal.pipelines.evaluate import evaluate

        scores = evaluate(stored, opened, split, settings.evaluation, workspace_at(workspace))
    if target:
        with target[0].writing() as path:
            write_scores(path, target[1], scores)
    print_scores(scores, json)


def print_scores(scores: "Scores", json: bool, **more: str) -> None:
    from jegal.reports.scores import score_table

    if json:
        print_json(asdict(scores) | more)
    else:
        lines = {"model": scores.model} | more
        show(score_table(scores), *(f"{name + ':':9}{text}" for name, text in lines.items()))
