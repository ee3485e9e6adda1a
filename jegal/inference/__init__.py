"""A loaded model, and the vectors that it gives."""
