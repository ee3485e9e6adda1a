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


def speed(
    clips: int, seconds: float, waiting_seconds: float, memory_mib: float
) -> dict[str, float]:
    """The figures that depend on the machine. Validation is not counted."""
    return {
        "clips_per_second": clips / (seconds or 1),
        "data_wait_share": waiting_seconds / (seconds or 1),
        "peak_memory_mib": memory_mib,
    }


def speed_summary(row: dict[str, float]) -> str:
    return (
        f"{row['clips_per_second']:,.{0 if row['clips_per_second'] >= 10 else 1}f} clips/s, "
        f"{row['data_wait_share']:.0%} waiting for data, {row['peak_memory_mib']:,.0f} MiB"
    )
