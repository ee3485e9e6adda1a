"""Ray jobs that put the other packages together."""
