"""Gestures, in the format that a file's extension names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jegal.annotation.page import write_annotation_page
from jegal.annotation.results import COLUMNS, Annotation
from jegal.annotation.review.returned import CORRECTED
from jegal.backups import write_output
from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid
from jegal.transcripts.tiers import Tiers, csv_bytes

FORMATS = OutputFormats((".eaf", ".TextGrid"), (".csv", ".json", ".html"))

File = str | Path | Location


def save_annotation(
    found: Annotation | Sequence[Annotation],
    out: File,
    add_to: File | None = None,
    rejected: Sequence[Mapping[str, str]] = (),
) -> None:
    """Write .eaf, .TextGrid, .csv, .json or .html; the last three hold several recordings.

    With `add_to`, an .eaf is a copy of that ELAN file with the tiers added. `rejected` gives the
    `video` and the `reason` of each recording that failed.
    """
    annotations = [found] if isinstance(found, Annotation) else found
    target, own = Location.of(str(out)), Location.of(str(add_to)) if add_to else None
    if not annotations:
        raise JegalError(f"there is no recording to write to {target.name}")
    FORMATS.check(target, len(annotations))
    OutputGuard("annotate", [each.source for each in annotations]).check(target)
    kind, first = suffix(target), annotations[0]
    document = annotation_document(annotations, rejected)
    if kind == ".eaf":
        write_elan(target, gesture_tiers(first), first.source.media, own)
    elif kind == ".textgrid":
        write_textgrid(target, gesture_tiers(first))
    elif kind == ".csv":
        write_output(target, csv_bytes(["video", *COLUMNS], document["gestures"]))
    elif kind == ".html":
        write_annotation_page(target, annotations, rejected)
    else:
        write_output(target, json.dumps(document, indent=1).encode())


def annotation_document(
    annotations: Sequence[Annotation], rejected: Sequence[Mapping[str, str]]
) -> dict[str, Any]:
    """What a .json file holds, and what `--json` prints."""
    rows = [row for annotation in annotations for row in annotation.rows()]
    return {"gestures": rows, "rejected": list(rejected)}


def gesture_tiers(annotation: Annotation) -> Tiers:
    """Three tiers for each person. A gesture's value is its hand, and an apex lasts one frame.

    A fourth marks the gestures that were corrected, if there are any.
    """
    tiers: dict[str, list[tuple[float, float, str]]] = {}
    for person in annotation.people:
        own = [gesture for gesture in annotation.gestures if gesture.person == person]
        tiers[f"{person} gestures"] = [(g.start, g.end, g.hand) for g in own]
        tiers[f"{person} strokes"] = [(g.stroke_start, g.stroke_end, "stroke") for g in own]
        tiers[f"{person} apexes"] = [(g.apex, g.apex + 1 / FRAME_RATE, "apex") for g in own]
        if marked := [(g.start, g.end, CORRECTED) for g in own if g.corrected]:
            tiers[f"{person} {CORRECTED}"] = marked
    return tiers
