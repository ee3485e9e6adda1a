"""One reader for each family of transcript formats."""
