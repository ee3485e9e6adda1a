"""Whole commands as jobs: the executor for batch work, Ray Train and Ray Tune."""
