"""Decoding to one clock, and log-mel spectrograms."""
