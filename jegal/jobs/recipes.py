"""A run's recipe: all that its result depends on. Runs are the same if their recipes mean the same.

A recipe is stored whole, and compared by what it means, so a release may add settings.
"""

import json
from collections.abc import Mapping
from typing import Any

from jegal.settings import Settings, differences, flatten

Recipe = dict[str, Any]

# These change how a run is carried out, and not what it learns.
_NOT_IN_RECIPE: dict[str, Any] = {
    "preprocess": True,
    "training": {
        "workers",
        "micro_batch_size",
        "loader_processes",
        "cache_gib",
        "compile",
        "checkpoint_minutes",
    },
}
# A recipe without a setting had its default. Where a release adds a default that trains otherwise,
# or changes one, the earlier value goes here.
_EARLIER_DEFAULTS = {"training.keypoint_drop": 0.0, "sync.network": "light", "sync.hands": False}


def settings_in_recipe(settings: Settings, pretraining: bool) -> Recipe:
    unread = ("model", "loss") if pretraining else ("sync",)
    recipe = settings.model_dump(mode="json", exclude=_NOT_IN_RECIPE | dict.fromkeys(unread, True))
    if not pretraining:
        recipe["loss"]["extra"] = json.dumps(settings.loss.extra)  # so that keys never vary
    return recipe


def what_changed(earlier: Recipe, recipe: Recipe) -> str:
    """What `recipe` asks that the stored recipe `earlier` did not, in one line, or nothing."""
    return differences(_completed(earlier), recipe)


def changed_by_release(earlier: Recipe, recipe: Recipe) -> dict[str, Any]:
    """The earlier values, if all that differs is what a later release has added or changed."""
    old, new, stored = _completed(earlier), flatten(recipe), flatten(earlier)
    changed = {key: old[key] for key in new if key in old and old[key] != new[key]}
    is_older = not new.keys() <= stored.keys()
    explained = all(key not in stored or _is_earlier_default(key, stored) for key in changed)
    return changed if is_older and explained else {}


def _is_earlier_default(key: str, stored: Mapping[str, Any]) -> bool:
    return key in _EARLIER_DEFAULTS and stored[key] == _EARLIER_DEFAULTS[key]


def _completed(earlier: Recipe) -> dict[str, Any]:
    defaults = settings_in_recipe(Settings(), False) | settings_in_recipe(Settings(), True)
    return flatten(defaults) | _EARLIER_DEFAULTS | flatten(earlier)
