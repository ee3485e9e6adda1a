"""Ranks and accuracies: arrays in, numbers out."""
