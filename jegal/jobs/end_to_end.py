"""The steps after preprocessing, joined: train, register and score."""

import logging

from jegal.backups import writing_output
from jegal.corpus.reading import Corpus
from jegal.evaluation.example import draw_example
from jegal.evaluation.scores import Scores
from jegal.inference.model import JegalModel
from jegal.jobs.evaluate import evaluate
from jegal.jobs.features import backbone_folder, ensure_features
from jegal.jobs.runs import Request
from jegal.jobs.train import check_splits, train
from jegal.losses.extra import check_losses
from jegal.registry.loading import fetched
from jegal.storage import Location
from jegal.training.build import encoder_revisions

log = logging.getLogger(__name__)


def check_models(request: Request) -> None:
    """Fail before preprocessing, not after it, if training will lack a pretrained model."""
    check_losses(request.settings.loss)
    settings = request.settings.model
    if request.init:  # it names its own, which may be bundled with it
        return
    if settings.backbone:
        with backbone_folder(settings.backbone, request.workspace):
            pass
    encoder_revisions(settings)


def train_and_score(
    corpus: Corpus, request: Request, split: str, heatmap: Location | None = None
) -> Scores:
    if corpus.split_by == "manifest" and not len(corpus.rows(split)) and split == "test":
        log.warning("The manifest has no test rows, so the scores are on the validation split.")
        split = "validation"
    check_splits(corpus, request, split)
    return score_registered(train(corpus, request), corpus, request, split, heatmap)


def score_registered(
    uri: str, corpus: Corpus, request: Request, split: str, heatmap: Location | None = None
) -> Scores:
    with fetched(uri, request.workspace) as stored:
        scores = evaluate(stored, corpus, split, request.settings.evaluation, request.workspace)
        if heatmap:
            model = JegalModel(stored.folder)
            features = ensure_features(corpus, stored.folder, split)
            with writing_output(heatmap) as path:
                draw_example(path, model.encoder, corpus, split, features)
    return scores
