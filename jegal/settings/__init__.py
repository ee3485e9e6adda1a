"""The typed settings tree, and how presets, files and `--set` fill it."""

from jegal.settings.resolve import PRESETS, differences, flatten, resolve_settings, with_values
from jegal.settings.tree import (
    EvaluationSettings,
    LossSettings,
    ModelSettings,
    PreprocessSettings,
    Settings,
    TrainingSettings,
)

__all__ = [
    "PRESETS",
    "EvaluationSettings",
    "LossSettings",
    "ModelSettings",
    "PreprocessSettings",
    "Settings",
    "TrainingSettings",
    "differences",
    "flatten",
    "resolve_settings",
    "with_values",
]
