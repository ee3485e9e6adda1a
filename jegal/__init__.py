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
    "add_to_index": "jegal.pipelines.index",
    "fit_threshold": "jegal.tasks.labels",
    "load": "jegal.platform.loading",
    "open_index": "jegal.pipelines.search",
    "read_labels": "jegal.tasks.labels",
    "read_words": "jegal.words.transcripts",
    "save_spotting": "jegal.reports.spot_files",
    "spot": "jegal.tasks.spotting",
    "who_speaks": "jegal.pipelines.speaker",
}
__all__ = [*_HOMES, "losses"]


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("jegal.losses")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'jegal' has no attribute {name!r}")
