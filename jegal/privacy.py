"""Recordings of people are private, so no dependency may report on their use."""

import os

NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYANNOTE_METRICS_ENABLED": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
}


def turn_off_telemetry() -> None:
    """Must run before the libraries are imported. A user's own choice stands."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
