"""A run's record: one row of figures for each epoch."""

SCORE = "validation_score"
KEPT = "kept"  # 1 where the epoch's weights became the model
WORST_SCORE = -100.0


def best_epoch(history: list[dict[str, float]]) -> dict[str, float]:
    return next(row for row in reversed(history) if row[KEPT])


def is_new_best(history: list[dict[str, float]], score: float, min_epochs: int) -> bool:
    """Whether the next epoch's `score` is the best. In a tie the later epoch wins."""
    return len(history) < min_epochs or score >= best_epoch(history)[SCORE]


def best_so_far(history: list[dict[str, float]]) -> dict[str, float]:
    """How far a run is, and the score of the model that it would give now."""
    return {"epoch": len(history), SCORE: best_epoch(history)[SCORE] if history else WORST_SCORE}
