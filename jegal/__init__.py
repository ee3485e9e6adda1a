"""Train and use models of co-speech gesture.

Every name is imported on first use, so that `import jegal` costs nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "JegalError": "jegal.errors",
    "Word": "jegal.transcripts.word",
    "add_to_index": "jegal.jobs.index",
    "fit_threshold": "jegal.spotting.labels",
    "load": "jegal.registry.loading",
    "open_index": "jegal.jobs.search",
    "read_labels": "jegal.transcripts.labels",
    "read_words": "jegal.transcripts.reading",
    "register_audio_encoder": "jegal.plugins",
    "register_loss": "jegal.plugins",
    "register_visual_encoder": "jegal.plugins",
    "save_spotting": "jegal.spotting.files",
    "spot": "jegal.spotting.spot",
    "who_speaks": "jegal.jobs.speaker",
}
__all__ = [*_HOMES, "losses"]


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("jegal.losses")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'jegal' has no attribute {name!r}")
