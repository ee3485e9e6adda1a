"""The networks and their folders."""
