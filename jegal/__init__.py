"""Train and use models of co-speech gesture.

Every name is imported on first use, so that `import jegal` costs nothing.
"""

from importlib import import_module
from typing import Any

from jegal.privacy import turn_off_telemetry

turn_off_telemetry()

_HOMES = {
    "JegalError": "jegal.errors",
    "Word": "jegal.words.word",
    "load": "jegal.platform.loading",
    "read_words": "jegal.words.transcripts",
}
__all__ = ["JegalError", "Word", "load", "losses", "read_words"]


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("jegal.losses")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'jegal' has no attribute {name!r}")
