"""A run's record: one row of figures for each epoch."""

SCORE = "validation_score"
WORST_SCORE = -100.0


def best_epoch(history: list[dict[str, float]]) -> dict[str, float]:
    """Of equal scores the later, which has trained for longer."""
    return max(reversed(history), key=lambda row: row[SCORE])


def standing(history: list[dict[str, float]]) -> dict[str, float]:
    """How far a run is, and the score of the model that it would give now."""
    return {"epoch": len(history), SCORE: best_epoch(history)[SCORE] if history else WORST_SCORE}
