"""Putting a model into the registry, and deciding whether it becomes the champion."""

import logging
import tempfile
from pathlib import Path

from jegal.corpus.reading import Corpus
from jegal.evaluation.example import draw_example
from jegal.inference.model import JegalModel, open_model
from jegal.jobs.runs import RunFolder
from jegal.models.card import model_card
from jegal.models.folder import DESCRIPTION, read_description
from jegal.registry.client import CHAMPION, Registry, Version
from jegal.registry.loading import fetched
from jegal.training.history import SCORE, best_epoch

log = logging.getLogger(__name__)

_VALIDATION_DATA = "validation_data"


def register_run(
    run: RunFolder, run_id: str, corpus: Corpus, name: str, registry: Registry
) -> Version:
    """A run is registered once; later calls return the same version."""
    best = best_epoch(run.read("history"))
    with fetched(str(run.best), run.root) as stored:
        description = read_description(stored.folder)
        limit = description.settings.evaluation.max_validation_clips
        other_score = "" if description.kind == "jegal" else "-sync"
        tags = {
            SCORE: best[SCORE],
            _VALIDATION_DATA: f"{corpus.identity('validation')}-{limit}{other_score}",
            "corpus": corpus.identity(),
            "synthetic": corpus.synthetic,
        }
        version = registry.version_of_run(name, run_id) or registry.register(
            stored.folder, run_id, name, model_card(description, best), tags
        )
        with tempfile.TemporaryDirectory() as scratch:
            # Check that the registry's copy loads before an alias may point at it.
            model = open_model(registry.download(version.uri, Path(scratch)))
            files = [stored.folder / DESCRIPTION]
            if isinstance(model, JegalModel):
                files.append(heatmap := Path(scratch, "heatmap.png"))
                features = run.read("recipe")["backbone_weights"]
                draw_example(heatmap, model.encoder, corpus, "validation", features)
            registry.log_files(run_id, files)
    log.info("Registered %s, from epoch %d.", version.uri, best["epoch"])
    if description.skill:
        log.info("%s", description.skill)
    _promote(version, tags, registry)
    return version


def _promote(version: Version, tags: dict, registry: Registry) -> None:
    champion = registry.champion_tags(version.name)
    if champion is not None and champion.get(_VALIDATION_DATA) != tags[_VALIDATION_DATA]:
        log.info("@%s stays where it is: it was validated on other data.", CHAMPION)
    elif champion is None or tags[SCORE] > float(champion[SCORE]):
        registry.set_champion(version)
        log.info("It is now models:/%s@%s.", version.name, CHAMPION)
