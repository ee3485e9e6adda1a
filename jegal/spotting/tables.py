"""Spotted words as tiers, as a spreadsheet and as JSON."""

from collections.abc import Sequence
from typing import Any

from jegal.spotting.results import COLUMNS, Spotting
from jegal.transcripts.tiers import Tiers, csv_bytes


def spot_tiers(spotting: Spotting) -> Tiers:
    """Four tiers for each person, and a fifth for corrections. Nobody's words go to `unknown`."""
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
    return tiers


def spot_document(spottings: Sequence[Spotting]) -> dict[str, Any]:
    words = [row for spotting in spottings for row in spotting.rows()]
    return {"words": words, "threshold": spottings[0].threshold}


def spot_csv(spottings: Sequence[Spotting]) -> bytes:
    return csv_bytes(["video", *COLUMNS], spot_document(spottings)["words"])
