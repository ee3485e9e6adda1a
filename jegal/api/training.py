"""Training, sweeping and scoring. Torch and Ray are imported once the arguments are known good."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jegal
from jegal.api.corpora import open_corpus
from jegal.api.opening import model_files
from jegal.calls import CorpusOrFolder, File, ModelOrName, public
from jegal.evaluation.scores import Scores
from jegal.jobs.runs import Request, make_request
from jegal.registry.loading import StoredModel
from jegal.settings import Changes, resolve_settings
from jegal.settings.space import ABLATIONS, IN_ABLATIONS, search_space
from jegal.workspace import workspace_at

# Where GestSync differs from what a preset says of JEGAL.
_PRETRAINING: dict[str | None, dict[str, float]] = {
    "paper": {
        "training.learning_rate": 1e-4,
        "training.weight_decay": 0,
        "training.warmup_steps": 1000,
    },
    "small": {
        "training.epochs": 12,  # each of which shows a frame five times
        "training.learning_rate": 3e-3,
        "training.averaging_steps": 100,
        "training.plateau_epochs": 4,  # as a few minutes of validation give a noisy score
    },
}


@dataclass(frozen=True)
class SweepResult:
    scores: Scores  # of the best trial's model, on the validation split
    trials: list[dict[str, Any]]  # the best first
    report: str  # the folder of trials.csv and effects.png


@public
def train(
    corpus: CorpusOrFolder,
    *,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    init: ModelOrName | None = None,
    name: str | None = None,
    register_as: str = "jegal",
    workspace: File | None = None,
) -> Scores:
    """Train JEGAL, register its best epoch, and return its scores on the validation split.

    The result's `model` is the name to load it by. `settings`, such as `{"loss.beta": 0.3}`,
    override the YAML file `config`, which overrides the `preset`. `init` is a model to fine-tune.
    The same call resumes an interrupted run, and returns a finished one; a new `name` starts anew.
    """
    with ExitStack() as files:
        start = files.enter_context(model_files(init, workspace)) if init else None
        request = make_request(preset, config, settings, start, name, register_as, workspace)
        return _train_and_score(corpus, request)


@public
def pretrain(
    corpus: CorpusOrFolder,
    *,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    init: ModelOrName | None = None,
    name: str | None = None,
    register_as: str = "gestsync",
    workspace: File | None = None,
) -> Scores:
    """The same as `train` for GestSync, which needs no words."""
    with ExitStack() as files:
        start = files.enter_context(model_files(init, workspace)) if init else None
        request = make_request(
            preset, config, settings, start, name, register_as, workspace,
            defaults=_PRETRAINING.get(preset), pretraining=True,
        )  # fmt: skip
        return _train_and_score(corpus, request)


def _train_and_score(corpus: CorpusOrFolder, request: Request) -> Scores:
    opened = open_corpus(corpus)
    from jegal.jobs.end_to_end import train_and_score

    return train_and_score(opened, request, "validation")


@public
def sweep(
    corpus: CorpusOrFolder,
    *,
    trials: int = 16,
    over: Sequence[str] = (),
    ablation: Literal["losses", "fusion", "modality-drop"] | None = None,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    init: ModelOrName | None = None,
    name: str | None = None,
    register_as: str | None = None,
    workspace: File | None = None,
) -> SweepResult:
    """Search settings with Optuna, stop poor trials early, and register the best.

    Each of `over` is "KEY=LOW:HIGH", "KEY=log:LOW:HIGH" or "KEY=A,B,C". An `ablation` is one of the
    paper's, whose trials all run to the end. The other arguments are as for `train`.
    """
    register_as = register_as or ("jegal-ablation" if ablation else "jegal")
    with ExitStack() as files:
        start = files.enter_context(model_files(init, workspace)) if init else None
        request = make_request(
            preset, config, settings, start, name, register_as, workspace,
            defaults=IN_ABLATIONS if ablation else None,
        )  # fmt: skip
        space = search_space([ABLATIONS[ablation], *over] if ablation else over, request.settings)
        opened = open_corpus(corpus)
        from jegal.jobs import end_to_end
        from jegal.jobs import sweep as job

        swept = job.sweep(opened, request, space, trials, stop_early=not ablation)
        scores = end_to_end.score_registered(swept.model, opened, request, "validation")
    return SweepResult(scores, swept.trials, str(swept.folder))


@public
def new_model(
    corpus: CorpusOrFolder,
    *,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    device: str | None = None,
    workspace: File | None = None,
) -> "jegal.Model":
    """The untrained JEGAL model that `train` would start from, for a loop of your own.

    Its first weights are fitted to a sample of the corpus's train split.
    """
    request = make_request(preset, config, settings, None, None, "jegal", workspace)
    opened = open_corpus(corpus)
    from jegal.api.model import Model
    from jegal.jobs.train import build_untrained

    with ExitStack() as files:
        folder = Path(files.enter_context(tempfile.TemporaryDirectory(prefix="jegal-")))
        build_untrained(folder, opened, request)
        exact = request.settings.training.precision == "float32"
        stored = StoredModel("a new model", folder)
        return Model(stored, files, "float32" if exact else "auto", device)


@public
def evaluate(
    model: ModelOrName,
    corpus: CorpusOrFolder,
    split: str = "test",
    *,
    by: str | None = None,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    workspace: File | None = None,
) -> Scores:
    """Score retrieval, spotting and active speaker on a split, each beside its controls.

    `by` is a manifest's column, each value of which is also scored alone. Of the settings, those
    under `evaluation` count. A registered version's scores are recorded in MLflow.
    """
    chosen = resolve_settings(preset, config, settings)
    opened = open_corpus(corpus)
    with model_files(model, workspace) as stored:
        from jegal.jobs import evaluate as job

        own = stored.workspace or workspace_at(workspace)
        return job.evaluate(stored, opened, split, chosen.evaluation, own, by)


@public
def benchmark(
    models: Sequence[ModelOrName],
    lists: Sequence[File],
    videos: File,
    *,
    workspace: File | None = None,
) -> list[Scores]:
    """Score each model on the benchmarks' `lists`, whose clips are in the folder `videos`.

    A clip that fails for one model is missing for all, so that they can be compared.
    """
    from jegal.jobs import benchmark as job

    opened = [model_files(model, workspace) for model in models]
    return job.benchmark(opened, lists, videos, workspace_at(workspace))
