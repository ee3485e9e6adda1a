"""Spotted words on the review page."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jegal.annotation.review.page import Field, Form, Item, Reviewed, Tier, merged, write_page
from jegal.annotation.review.returned import CORRECTED
from jegal.media.clock import FRAME_RATE
from jegal.recordings.source import distinct_names
from jegal.spotting.clips import word_frames
from jegal.spotting.results import CSV_COLUMNS, SpottedWord, Spotting
from jegal.storage import Location
from jegal.transcripts.formats.tiers import PROVENANCE_TIER
from jegal.transcripts.labels import GESTURED, VERDICTS

_MARGIN_FRAMES = 2 * FRAME_RATE  # played around each word, so that an edge can be moved outwards
_FORM = Form(
    command="spot",
    noun="word",
    columns=CSV_COLUMNS,
    tiers=(
        Tier("words", "start", "end", "text"),
        Tier("verdicts", "start", "end", "verdict"),
        Tier("scores", "start", "end", "score"),
        Tier("gestures", "gesture_start", "gesture_end", "text"),
        Tier(CORRECTED, "start", "end", CORRECTED, CORRECTED),
    ),
    text="text",
    score="score",
    accepted=GESTURED,
    times=(Field("gesture_start", "Start", "s"), Field("stroke"), Field("gesture_end", "End", "e")),
    choices=[Field("verdict", verdict, str(n)) for n, verdict in enumerate(VERDICTS, 1)],
    details=("score", "reason"),
    spoken=("start", "end"),
    provenance_tier=PROVENANCE_TIER,
)


def write_spotting_page(
    out: Location, spottings: Sequence[Spotting], rejected: Iterable[Mapping[str, str]] = ()
) -> None:
    names = distinct_names([found.source for found in spottings])
    recordings = [_reviewed(found, name) for found, name in zip(spottings, names, strict=True)]
    first = spottings[0]
    write_page(out, _FORM, recordings, first.model or "unnamed", first.threshold, rejected)


def _reviewed(found: Spotting, name: str) -> Reviewed:
    above, below = found.at(-math.inf), found.at(math.inf)
    return Reviewed(
        source=found.source,
        name=name,
        open=found.recording,
        stretches=merged(
            range(max(0, frames.start - _MARGIN_FRAMES), frames.stop + _MARGIN_FRAMES)
            for frames in map(word_frames, above.words)
        ),
        people=[person or "unknown" for person in found.people],
        items=list(map(_item, found.words, above.words, below.words)),
        cells={"model": found.model},
    )


def _item(initial: SpottedWord, above: SpottedWord, below: SpottedWord) -> Item:
    """A word keeps its best match whatever its verdict, for a person who then accepts it."""
    row: dict[str, Any] = above.row()
    if match := above.match:
        row |= {"gesture_start": match.start, "gesture_end": match.end, "stroke": match.stroke}
    box = [round(edge, 3) for edge in match.box] if match and match.box else None
    low, first = ({"verdict": word.verdict, "reason": word.reason} for word in (below, initial))
    return Item(row, low, first, box)
