"""Which settings a sweep searches, and over what."""

import math
import random
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from jegal.errors import JegalError
from jegal.settings.resolve import flatten, with_values
from jegal.settings.tree import Settings

DEFAULT_SPACE = ("loss.beta=0.05:0.95", "loss.padding_frames=0:25", "loss.temperature=log:0.02:0.3")
# The paper's Tables 6 and 7, and its rate of modality drop.
ABLATIONS = {
    "losses": "loss.beta=1,0,0.5",
    "fusion": "model.fusion=pairwise_text,pairwise_audio,average,concatenate",
    "modality-drop": "training.modality_drop=0,0.25,0.5,0.75",
}
# A third loss would hide what the paper's two do alone.
IN_ABLATIONS = {"model.sync_head": False}
# These would need another corpus, make scores incomparable, or change nothing that is learned.
_FIXED = (
    "preprocess.",
    "evaluation.",
    "sync.",
    "training.workers",
    "model.backbone",
    "model.visual_",
    "model.audio_encoder",
)


class Axis(NamedTuple):
    kind: Literal["linear", "log", "choice"]
    values: list[Any]  # the two ends, or the choices


class Plan(NamedTuple):
    first: list[dict[str, Any]]  # the values of the first trials; the searcher proposes the rest
    total: int


def search_space(specifications: Sequence[str], settings: Settings) -> dict[str, Axis]:
    """From `KEY=LOW:HIGH`, `KEY=log:LOW:HIGH` or `KEY=A,B,C`. Every value named is checked."""
    space = {}
    for specification in specifications or DEFAULT_SPACE:
        key, _, text = (part.strip() for part in specification.partition("="))
        if key.startswith(_FIXED):
            raise JegalError(f"{key!r} cannot be swept: all trials share it")
        if "," in text:
            space[key] = Axis("choice", _typed(key, text.split(","), settings))
            continue
        ends = text.removeprefix("log:").split(":")
        values = _typed(key, ends, settings) if len(ends) == 2 else []
        axis = Axis("log" if text.startswith("log:") else "linear", values)
        if not _is_range(axis):
            raise JegalError(
                f"--over takes KEY=LOW:HIGH, KEY=log:LOW:HIGH above 0, or KEY=A,B,C, "
                f"not {specification!r}"
            )
        space[key] = axis
    return space


def plan_trials(
    space: dict[str, Axis], wanted: int, earlier: list[dict[str, Any]], seed: int
) -> Plan:
    """A resumed sweep keeps its `earlier` trials, and a finite space has no more than it holds."""
    # Optuna would propose one point of a grid twice, and two trials would share a run.
    grid = grid_points(space, wanted, seed)
    first = earlier + [values for values in grid if values not in earlier]
    return Plan(first, len(first) if grid else max(wanted, len(earlier)))


def grid_points(space: dict[str, Axis], count: int, seed: int) -> list[dict[str, Any]]:
    """Up to `count` distinct points at random, if the space is finite; otherwise none."""
    ranges = [axis for axis in space.values() if axis.kind != "choice"]
    if any(isinstance(axis.values[0], float) for axis in ranges):
        return []
    steps = {
        key: range(axis.values[0], axis.values[1] + 1)
        if axis in ranges
        else [*dict.fromkeys(axis.values)]
        for key, axis in space.items()
    }
    rng, points = random.Random(seed), list[dict[str, Any]]()
    while len(points) < min(count, math.prod(map(len, steps.values()))):
        if (point := {key: rng.choice(values) for key, values in steps.items()}) not in points:
            points.append(point)
    return points


def _typed(key: str, texts: list[str], settings: Settings) -> list[Any]:
    return [flatten(with_values(settings, {key: t.strip()}).model_dump())[key] for t in texts]


def _is_range(axis: Axis) -> bool:
    if not axis.values or type(axis.values[0]) not in (int, float):
        return False
    low, high = axis.values
    return bool(low < high < sys.maxsize and (axis.kind != "log" or low > 0))
