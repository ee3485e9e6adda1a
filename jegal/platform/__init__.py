"""Ray start-up, the workspace and MLflow."""
