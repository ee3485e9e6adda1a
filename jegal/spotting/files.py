"""Spotted words, in the format that a file's extension names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jegal import calls
from jegal.annotation.review.returned import CORRECTED
from jegal.backups import write_output, writing_output
from jegal.errors import JegalError
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.spotting.heatmap import draw_spotting
from jegal.spotting.page import write_spotting_page
from jegal.spotting.results import CSV_COLUMNS, Spotting
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.formats.tiers import PROVENANCE_TIER
from jegal.transcripts.textgrid import write_textgrid
from jegal.transcripts.tiers import Tiers, csv_bytes

FORMATS = OutputFormats((".eaf", ".TextGrid", ".png"), (".csv", ".json", ".html"))

File = str | Path | Location


@calls.checked
def save_spotting(
    found: Spotting | Sequence[Spotting],
    out: File,
    add_to: File | None = None,
    rejected: Sequence[Mapping[str, str]] = (),
) -> None:
    """Write .eaf, .TextGrid, .png, .csv, .json or .html; the last three hold several recordings.

    With `add_to`, an .eaf is a copy of that ELAN file with the tiers added. A page lists the
    `video` and the `reason` of each recording in `rejected`.
    """
    spottings = [found] if isinstance(found, Spotting) else found
    target, own = Location.of(str(out)), Location.of(str(add_to)) if add_to else None
    if not spottings:
        raise JegalError(f"there is no recording to write to {target.name}")
    kind, first = suffix(target), spottings[0]
    FORMATS.check(target, len(spottings))
    OutputGuard("spot", [spotting.source for spotting in spottings]).check(target)
    if kind == ".eaf":
        write_elan(target, _tiers(first), first.source.media, own)
    elif kind == ".textgrid":
        write_textgrid(target, _tiers(first))
    elif kind == ".png":
        with writing_output(target) as path:
            draw_spotting(path, first)
    elif kind == ".csv":
        write_output(target, _csv(spottings))
    elif kind == ".json":
        write_output(target, json.dumps(spot_document(spottings), indent=1).encode())
    else:
        write_spotting_page(target, spottings, rejected)


def _tiers(spotting: Spotting) -> Tiers:
    """Four tiers for each person, and a fifth for corrections. Nobody's words go to `unknown`.

    The last tier names the model and the threshold.
    """
    tiers = {}
    for person in spotting.people:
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
        if marked := [(word.start, word.end, CORRECTED) for word in words if word.corrected]:
            tiers[f"{person or 'unknown'} {CORRECTED}"] = marked
    end = max((word.end for word in spotting.words), default=1)
    return tiers | {PROVENANCE_TIER: [(0, end, spotting.provenance)]}


def spot_document(spottings: Sequence[Spotting]) -> dict[str, Any]:
    words = [row for spotting in spottings for row in spotting.rows()]
    doubts = sorted({doubt for spotting in spottings for doubt in spotting.doubts})
    first = spottings[0]
    return {"words": words, "model": first.model, "threshold": first.threshold, "doubts": doubts}


def _csv(spottings: Sequence[Spotting]) -> bytes:
    rows = (
        row | {"model": spotting.model, "threshold": spotting.threshold}
        for spotting in spottings
        for row in spotting.rows()
    )
    return csv_bytes(CSV_COLUMNS, rows)
