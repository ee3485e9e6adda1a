"""Scoring protocols and their controls."""
