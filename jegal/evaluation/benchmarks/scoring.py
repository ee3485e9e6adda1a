"""From a model's vectors of the listed clips to its scores."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from jegal.errors import JegalError
from jegal.evaluation.benchmarks.evidence import Evidence, Findings
from jegal.evaluation.benchmarks.lists import BenchmarkList, ListedClip, Phrase
from jegal.evaluation.scores import ScoreSection

log = logging.getLogger(__name__)

_CASES_SHOWN, _WORDS_SHOWN, _REASONS_SHOWN = 3, 20, 5


def phrases_by_clip(lists: Sequence[BenchmarkList]) -> dict[ListedClip, tuple[Phrase, ...]]:
    """What the lists say is spoken in each of their clips: nothing, if it is only a negative."""
    phrases: dict[ListedClip, dict[Phrase, None]] = {c: {} for each in lists for c in each.clips}
    for row in (row for each in lists for row in each.rows):
        phrases[row.clip][row.words] = None
    return {clip: tuple(spoken) for clip, spoken in phrases.items()}


def report_failures(failures: Mapping[ListedClip, str], tried: int) -> None:
    commonest = Counter(failures.values()).most_common(_REASONS_SHOWN)
    if len(failures) == tried:
        raise JegalError(f"no clip could be embedded, most often because {commonest[0][0]}")
    for reason, count in commonest:
        log.warning("Left out %d clip(s): %s", count, reason)


def score_list(evidence: Evidence) -> ScoreSection:
    """Fewer than two clips have no scores, as there is no video to swap."""
    listed, benchmark = evidence.listed, evidence.listed.benchmark
    scorable = evidence.rows and len(evidence.clips) > 1
    findings = benchmark.score(evidence) if scorable else Findings()
    tables = [table for table in findings.tables if table.scores]
    cases = sorted(findings.cases, key=lambda case: -case.merit)
    shown = min(_CASES_SHOWN, len(cases) // 2)
    words = sorted(findings.words, key=lambda count: (-count.gestured, count.asked))
    missing = [clip.name for clip in listed.clips if clip not in evidence.embedded]
    released = listed.fingerprint == benchmark.released

    # Only the whole released list gets the plain key and the published figures.
    key = benchmark.name.lower().replace("-", "_")
    key += ("" if released else f".{listed.fingerprint[:8]}") + (".partial" if missing else "")
    summary = f"{listed.file}: {len(evidence.rows)} of {len(listed.rows)} rows found."
    if not released:
        summary += " It is not the released list, so no published figure applies."
    elif missing:
        summary += " With clips missing, these scores cannot be set against published ones."
    elif benchmark.published:
        summary += f" Published: {benchmark.published_in}, not measured here."
    return ScoreSection(
        name=benchmark.name,
        summary=summary + ("" if tables else " That is too few to score."),
        tables=tables,
        coverage={"found": len(evidence.rows), "listed": len(listed.rows)},
        key=key,
        tagged=(benchmark.main_score,),
        file=listed.file,
        released=released,
        missing=missing,
        published=benchmark.published if released and not missing else {},
        best=cases[:shown],
        worst=cases[::-1][:shown],
        words=[count for count in words[:_WORDS_SHOWN] if count.gestured],
    )
