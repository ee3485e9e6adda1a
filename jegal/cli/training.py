"""Training and sweeping."""

from dataclasses import asdict

from jegal.cli.options import Choices, Json, RunOptions, print_json, show
from jegal.cli.scoring import print_scores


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
