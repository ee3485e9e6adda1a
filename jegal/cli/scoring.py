"""Scoring a model."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from jegal.cli.options import Choices, Json, Workspace, output_file, print_json, show

if TYPE_CHECKING:
    from jegal.reports.scores import Scores


def evaluate(
    model: str,
    corpus: str,
    /,
    *,
    split: str = "test",
    by: str | None = None,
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
    by
        Also score each value of this manifest column, such as language.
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

        grouped = {"by": by} if by else {}
        scores = evaluate(
            stored, opened, split, settings.evaluation, workspace_at(workspace), **grouped
        )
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


COMMANDS = (evaluate,)
