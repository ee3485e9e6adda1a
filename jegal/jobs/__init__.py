"""Whole commands as jobs: where their work runs, on Ray Data, Train and Tune."""
