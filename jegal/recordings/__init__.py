"""Sources, manifests and sidecars, and the one route from a recording to person tracks."""
