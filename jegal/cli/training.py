"""Training and sweeping."""

from typing import TYPE_CHECKING, Literal

from jegal.cli.options import Choices, Json, RunOptions, print_json, show
from jegal.cli.scoring import print_scores

if TYPE_CHECKING:
    from jegal.jobs.runs import Request

# Where GestSync differs from what a preset says of JEGAL.
_PRETRAINING: dict[str | None, dict[str, float]] = {
    "paper": {
        "training.learning_rate": 1e-4,
        "training.weight_decay": 0,
        "training.warmup_steps": 1000,
    },
    "small": {"training.epochs": 6},  # each of its epochs shows a frame five times
}


def pretrain(
    corpus: str,
    /,
    *,
    choices: Choices = Choices(),
    options: RunOptions = RunOptions(),
    json: Json = False,
) -> None:
    """Train GestSync, which needs no words, register it, and score it on the validation split.

    Parameters
    ----------
    corpus
        A folder that `jegal preprocess` wrote.
    """
    defaults = _PRETRAINING.get(choices.preset)
    with options.request(
        choices, defaults=defaults, register_as="gestsync", pretraining=True
    ) as request:
        _train(corpus, request, json)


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
        _train(corpus, request, json)


def _train(corpus: str, request: "Request", json: bool) -> None:
    from jegal.corpus.reading import Corpus

    opened = Corpus(corpus)
    from jegal.jobs.end_to_end import train_and_score

    print_scores(train_and_score(opened, request, "validation"), json)


def sweep(
    corpus: str,
    /,
    *,
    trials: int = 16,
    over: tuple[str, ...] = (),
    ablation: Literal["losses", "fusion", "modality-drop"] | None = None,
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
    ablation
        One of the paper's ablations. No trial is stopped early, and the best is registered as
        jegal-ablation.
    """
    from jegal.settings.space import ABLATIONS, IN_ABLATIONS, search_space

    defaults, name = (IN_ABLATIONS, "jegal-ablation") if ablation else ({}, "jegal")
    over = (ABLATIONS[ablation], *over) if ablation else over
    with options.request(choices, defaults=defaults, register_as=name) as request:
        from jegal.corpus.reading import Corpus

        space, opened = search_space(over, request.settings), Corpus(corpus)
        from jegal.jobs.end_to_end import score_registered
        from jegal.jobs.sweep import sweep
        from jegal.jobs.sweep_report import trial_table

        swept = sweep(opened, request, space, trials, stop_early=not ablation)
        scores = score_registered(swept.model, opened, request, "validation")
    if json:
        print_json(scores.to_dict() | {"trials": swept.trials, "report": str(swept.folder)})
    else:
        show(trial_table(swept.trials))
        print_scores(scores, json, report=str(swept.folder))
