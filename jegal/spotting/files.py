"""Spotted words, in the format that a file's extension names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from jegal import calls
from jegal.backups import write_output, writing_output
from jegal.errors import JegalError
from jegal.recordings.outputs import OutputFormats, OutputGuard
from jegal.recordings.sidecars import suffix
from jegal.spotting.heatmap import draw_spotting
from jegal.spotting.page import write_spotting_page
from jegal.spotting.results import Spotting
from jegal.spotting.tables import spot_csv, spot_document, spot_tiers
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.textgrid import write_textgrid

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
        write_elan(target, spot_tiers(first), first.source.media, own)
    elif kind == ".textgrid":
        write_textgrid(target, spot_tiers(first))
    elif kind == ".png":
        with writing_output(target) as path:
            draw_spotting(path, first)
    elif kind == ".csv":
        write_output(target, spot_csv(spottings))
    elif kind == ".json":
        write_output(target, json.dumps(spot_document(spottings), indent=1).encode())
    else:
        write_spotting_page(target, spottings, rejected)
