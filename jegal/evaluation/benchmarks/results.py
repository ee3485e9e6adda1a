"""One model's results on the lists of a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jegal.evaluation.benchmarks import grw, matching, published, spotting
from jegal.evaluation.benchmarks.lists import Benchmark
from jegal.evaluation.benchmarks.scores import Case, Evidence, Findings, Score, Table, WordCount

_SCORERS: dict[str, Callable[[Evidence], Findings]] = {
    "AVS-Ret": matching.score_retrieval,
    "AVS-Spot": spotting.score_spotting,
    "AVS-Asd": matching.score_speaker,
    "GRW-Localization": grw.score_boundaries,
    "GRW-Classification": grw.score_gestured,
}
_CASES_SHOWN, _WORDS_SHOWN = 3, 20


@dataclass(frozen=True, kw_only=True)
class ListResult:
    benchmark: Benchmark
    found: int  # rows whose own clip was embedded
    missing: list[str]  # clips, rivals included
    tables: list[Table]
    best: list[Case]
    worst: list[Case]
    words: list[WordCount]

    @property
    def scores(self) -> list[Score]:
        return [score for table in self.tables for score in table.scores]

    @property
    def coverage(self) -> dict[str, int]:
        return {"found": self.found, "listed": len(self.benchmark.rows)}

    @property
    def released(self) -> bool:
        return published.RELEASED[self.benchmark.kind] == self.benchmark.fingerprint

    @property
    def published(self) -> dict[str, dict[str, float]]:
        """By task and modality. Nothing, unless the scores are of the whole released list."""
        tasks = [score.task for score in self.scores if self.released and not self.missing]
        return {task: published.FIGURES[task] for task in tasks if task in published.FIGURES}


def score_list(evidence: Evidence) -> ListResult:
    """Fewer than two clips have no scores, as there is no video to swap."""
    benchmark, scorable = evidence.benchmark, evidence.rows and len(evidence.clips) > 1
    findings = _SCORERS[benchmark.kind](evidence) if scorable else Findings()
    cases = sorted(findings.cases, key=lambda case: -case.merit)
    shown = min(_CASES_SHOWN, len(cases) // 2)
    words = sorted(findings.words, key=lambda count: (-count.gestured, count.asked))
    return ListResult(
        benchmark=benchmark,
        found=len(evidence.rows),
        missing=[clip.name for clip in benchmark.clips if clip not in evidence.embedded],
        tables=[table for table in findings.tables if table.scores],
        best=cases[:shown],
        worst=cases[::-1][:shown],
        words=[count for count in words[:_WORDS_SHOWN] if count.gestured],
    )


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    model: str
    trained_on_synthetic: bool
    lists: list[ListResult]
    reasons: dict[str, str]  # why each missing clip is missing

    def document(self) -> dict[str, Any]:
        scores = [score for result in self.lists for score in result.scores]
        return {
            "model": self.model,
            "trained_on_synthetic": self.trained_on_synthetic,
            "metrics": flat(score for score in scores if not score.is_rank),
            "median_ranks": flat(score for score in scores if score.is_rank),
            "intervals": {score.name: score.interval for score in scores},
            "rows": {
                score.name: {"found": score.found, "listed": score.listed} for score in scores
            },
            "coverage": {
                key: sum(result.coverage[key] for result in self.lists)
                for key in ("found", "listed")
            },
            "benchmarks": {
                result.benchmark.kind: {
                    "file": result.benchmark.file,
                    "released": result.released,
                    "coverage": result.coverage,
                    "published": result.published,
                }
                for result in self.lists
            },
            "missing": [{"clip": clip, "reason": reason} for clip, reason in self.reasons.items()],
        }


def flat(scores: Iterable[Score]) -> dict[str, float]:
    """Each score under its name, and each control under that name and its own."""
    figures = {}
    for score in scores:
        figures[score.name] = score.value
        figures |= {f"{score.name}_{control}": value for control, value in score.controls.items()}
    return figures
