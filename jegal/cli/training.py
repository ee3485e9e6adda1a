"""Training and sweeping."""

import logging
from typing import Literal

import jegal
from jegal.cli.options import Choices, Json, RunOptions, print_json, show
from jegal.cli.scoring import print_scores

log = logging.getLogger(__name__)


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
    print_scores([jegal.pretrain(corpus, **choices.keywords(), **options.keywords())], json)
    _point_to_ui(options)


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
    print_scores([jegal.train(corpus, **choices.keywords(), **options.keywords())], json)
    _point_to_ui(options)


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
    given = choices.keywords() | options.keywords()
    swept = jegal.sweep(corpus, trials=trials, over=over, ablation=ablation, **given)
    from jegal.jobs.sweep_report import trial_table

    if json:
        print_json(swept.scores.to_dict() | {"trials": swept.trials, "report": swept.report})
    else:
        show(trial_table(swept.trials))
        print_scores([swept.scores], json, report=swept.report)
    _point_to_ui(options)


def _point_to_ui(options: RunOptions) -> None:
    from jegal.registry.client import ui_command

    log.info("To see the scores and curves in a browser, run: %s", ui_command(options.workspace))
