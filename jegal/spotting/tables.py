"""Spotted words as tiers, as a spreadsheet and as JSON."""

from collections.abc import Sequence
from typing import Any

from jegal.spotting.results import COLUMNS, Spotting
from jegal.transcripts.formats.tiers import PROVENANCE_TIER
from jegal.transcripts.tiers import Tiers, csv_bytes

CSV_COLUMNS = ("video", *COLUMNS, "model", "threshold")


def spot_tiers(spotting: Spotting) -> Tiers:
    """Four tiers for each person, and a fifth for corrections. Nobody's words go to `unknown`.

    The last tier names the model and the threshold.
    """
    tiers = {}
    people = {word.person for word in spotting.words} or {None}
    for person in sorted(people, key=lambda name: (name is None, len(name or ""), name)):
        words = [word for word in spotting.words if word.person == person]
        kinds = {
            "words": [(word.start, word.end, word.text) for word in words],
            "verdicts": [(word.start, word.end, word.verdict) for word in words],
            "scores": [(w.start, w.end, f"{w.score:.2f}") for w in words if w.score is not None],
            "gestures": [(w.gesture.start, w.gesture.end, w.text) for w in words if w.gesture],
        }
        for kind, intervals in kinds.items():
            if person or intervals or kind == "words":
                tiers[f"{person or 'unknown'} {kind}"] = intervals
        if marked := [(word.start, word.end, "corrected") for word in words if word.corrected]:
            tiers[f"{person or 'unknown'} corrected"] = marked
    end = max((word.end for word in spotting.words), default=1)
    return tiers | {PROVENANCE_TIER: [(0, end, spotting.provenance)]}


def spot_document(spottings: Sequence[Spotting]) -> dict[str, Any]:
    words = [row for spotting in spottings for row in spotting.rows()]
    doubts = sorted({doubt for spotting in spottings for doubt in spotting.doubts})
    first = spottings[0]
    return {"words": words, "model": first.model, "threshold": first.threshold, "doubts": doubts}


def spot_csv(spottings: Sequence[Spotting]) -> bytes:
    rows = (
        row | {"model": spotting.model, "threshold": spotting.threshold}
        for spotting in spottings
        for row in spotting.rows()
    )
    return csv_bytes(CSV_COLUMNS, rows)
