"""Indexing gestures and finding them."""

COMMANDS = ()
