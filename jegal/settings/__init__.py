"""The typed settings tree, and how presets, files and `--set` fill it."""

from jegal.settings.resolve import (
    PRESETS,
    Changes,
    differences,
    flatten,
    resolve_settings,
    with_values,
)
from jegal.settings.tree import (
    DEFAULT_ASR,
    SYNC_SHAPE,
    EvaluationSettings,
    LossSettings,
    ModelSettings,
    PreprocessSettings,
    Settings,
    SyncSettings,
    TrainingSettings,
)

__all__ = [
    "DEFAULT_ASR",
    "PRESETS",
    "SYNC_SHAPE",
    "Changes",
    "EvaluationSettings",
    "LossSettings",
    "ModelSettings",
    "PreprocessSettings",
    "Settings",
    "SyncSettings",
    "TrainingSettings",
    "differences",
    "flatten",
    "resolve_settings",
    "with_values",
]
