"""Where a model's weights came from, as the `origin` of its description records it."""

from collections.abc import Mapping
from typing import Any

RELEASED_NAME = "released"
REGISTERED_NAME = "jegal-released"
REGISTERED_URI = f"models:/{REGISTERED_NAME}@champion"
RELEASED_ORIGIN = "Hegde, Prajwal, Kwon and Zisserman's JEGAL and GestSync checkpoints"
RELEASED_TERMS = (
    "The released weights belong to Hegde, Prajwal, Kwon and Zisserman, and jegal's licence does "
    "not cover them. Their JEGAL code has no licence, so ask them before you pass the weights on "
    "or use them beyond research."
)
# The keys under which an origin holds that of a model whose weights it started from.
PARENTS = ("initial_model", "backbone_model")


def from_released(origin: Mapping[str, Any]) -> bool:
    """Whether any of the weights are the authors', or were trained on from theirs."""
    parents = (parent for key in PARENTS if isinstance(parent := origin.get(key), Mapping))
    return "released" in origin or any(map(from_released, parents))
