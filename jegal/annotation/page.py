"""Gestures on the review page."""

from collections.abc import Iterable, Mapping, Sequence

from jegal.annotation.results import COLUMNS, Annotation, Gesture
from jegal.annotation.review.page import Field, Form, Item, Reviewed, Tier, write_page
from jegal.annotation.review.returned import CORRECTED
from jegal.media.clock import to_frames
from jegal.recordings.source import distinct_names
from jegal.storage import Location

_KEPT, _REMOVED = "gesture", "removed"
_FORM = Form(
    command="annotate",
    noun="gesture",
    columns=("video", *COLUMNS),
    tiers=(
        Tier("gestures", "start", "end", "hand"),
        Tier("strokes", "stroke_start", "stroke_end", "hand", "stroke"),
        Tier("apexes", "apex", None, "hand", "apex"),
        Tier(CORRECTED, "start", "end", CORRECTED, CORRECTED),
    ),
    text="words",
    score="size",
    accepted=_KEPT,
    times=(
        Field("start", "Start", "s"),
        Field("stroke_start", "Stroke start", "q"),
        Field("apex", "Apex", "a"),
        Field("stroke_end", "Stroke end", "w"),
        Field("end", "End", "e"),
    ),
    choices=(
        Field("verdict", _KEPT, "1"),
        Field("verdict", _REMOVED, "2"),
        *(Field("hand", hand, hand[0]) for hand in ("left", "right", "both")),
    ),
    details=("label", "size", "peak_speed", "height", "submovements", "holds", "apex_lag"),
    measures=(
        "duration", "peak_speed", "size", "height", "submovements", "holds", "hold_seconds",
        "pitch_peak", "pitch_hz", "apex_lag",
    ),
    new_row={"verdict": _KEPT, "hand": "both"},
)  # fmt: skip


def write_annotation_page(
    out: Location, annotations: Sequence[Annotation], rejected: Iterable[Mapping[str, str]] = ()
) -> None:
    names = distinct_names([annotation.source for annotation in annotations])
    recordings = [
        Reviewed(
            source=found.source,
            name=name,
            open=found.recording,
            stretches=[range(to_frames(found.source.start or 0), to_frames(found.seconds))],
            people=found.people,
            items=list(map(_item, found.gestures)),
        )
        for name, found in zip(names, annotations, strict=True)
    ]
    write_page(out, _FORM, recordings, annotations[0].method, 0, rejected)


def _item(gesture: Gesture) -> Item:
    below = {} if gesture.corrected else {"verdict": _REMOVED}
    return Item(gesture.row() | {"verdict": _KEPT}, below)
