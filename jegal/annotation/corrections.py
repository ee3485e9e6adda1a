"""A file of `jegal annotate` that a person has corrected. Its gestures replace those found."""

import logging
import re
from bisect import bisect_left
from dataclasses import replace

from jegal.annotation.annotate import annotation_of, gestures_by_rules
from jegal.annotation.measures import GivenGesture, Measurer
from jegal.annotation.observation import Observation
from jegal.annotation.phases import Hand
from jegal.annotation.results import Annotation, Gesture
from jegal.annotation.review.returned import (
    CORRECTED,
    SAME_SECONDS,
    PersonTiers,
    Reader,
    is_marked,
    read_span,
)
from jegal.media.clock import FRAME_RATE
from jegal.tables import Row
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

_HANDS: dict[str, Hand] = {"left": "left", "right": "right", "both": "both"}
_HANDS |= {name[0]: hand for name, hand in _HANDS.items()}
_TIMES = ("start", "end", "stroke_start", "stroke_end", "apex")
# If a file omits this many gestures over this long at one end, it covers only a part.
_UNSEEN_GESTURES, _UNSEEN_SECONDS = 10, 60


def with_corrections(
    seen: Observation, found: Annotation, corrections: list[GivenGesture]
) -> Annotation:
    """A gesture counts as corrected if the file marks it so, or if the rules find another."""
    first, last = seen.frames.start / FRAME_RATE, seen.frames.stop / FRAME_RATE
    by_rules = sorted(gestures_by_rules(seen), key=lambda gesture: gesture.start)
    starts = [gesture.start for gesture in by_rules]
    measurer, gestures = Measurer(seen), _beyond(found, corrections)
    for given in (each for each in corrections if first < each.end and each.start < last):
        near = slice(*(bisect_left(starts, given.start + s) for s in (-SAME_SECONDS, SAME_SECONDS)))
        same = next((each for each in by_rules[near] if _is_same(each, given)), None)
        gesture = same or measurer.measure(given)
        gestures.append(replace(gesture, label=given.label, corrected=given.is_marked or not same))
    remade = annotation_of(seen, gestures)
    for gesture in gestures:  # someone who was never tracked still gets tiers
        remade.in_view.setdefault(gesture.person, [])
    return replace(remade, method=found.method)


def _beyond(found: Annotation, corrections: list[GivenGesture]) -> list[Gesture]:
    """The gestures in a long start or end that the file omits. A short omission is a deletion."""
    if not corrections:
        return []
    first, last = min(each.start for each in corrections), max(each.end for each in corrections)
    before = [gesture for gesture in found.gestures if gesture.end <= first]
    after = [gesture for gesture in found.gestures if gesture.start >= last]
    kept = [
        gesture
        for side in (before, after)
        if len(side) >= _UNSEEN_GESTURES and side[-1].end - side[0].start >= _UNSEEN_SECONDS
        for gesture in side
    ]
    if kept:
        message = "The corrections of %s cover %g to %g s. The %d gestures elsewhere are jegal's."
        log.info(message, found.source.name, first, last, len(kept))
    return kept


def _is_same(gesture: Gesture, given: GivenGesture) -> bool:
    times = ((getattr(gesture, name), getattr(given, name)) for name in _TIMES)
    return (
        given.person in (None, gesture.person)
        and given.hand in (None, gesture.hand)
        and all(theirs is None or abs(own - theirs) < SAME_SECONDS for own, theirs in times)
    )


def _from_row(row: Row) -> GivenGesture | None:
    """A row without times only says that the file covers its recording."""
    span, hand = read_span(row, "start", "end"), (row.get("hand") or "").lower()
    if hand and hand not in _HANDS:
        raise row.error(f"the hand {hand!r} is not left, right or both")
    stroke_start, stroke_end = read_span(row, "stroke_start", "stroke_end") or (None, None)
    person = row.get("person")
    if number := re.fullmatch(r"(?:person\s*)?(\d+)", person or "", re.IGNORECASE):
        person = f"person {number[1]}"
    return span and GivenGesture(
        *span, stroke_start, stroke_end, row.seconds("apex"), person,
        _HANDS.get(hand), row.get("label"), is_marked(row),
    )  # fmt: skip


def _from_tiers(person: str, tiers: PersonTiers, _threshold: float | None) -> list[GivenGesture]:
    """A gesture's text is its hand, or else the user's own label."""
    gestures = tiers["gestures"]
    strokes, apexes, marks = (_within(gestures, tiers[k]) for k in ("strokes", "apexes", CORRECTED))
    return [
        GivenGesture(
            start, end, stroke and stroke.start, stroke and stroke.end, apex and apex.start, person,
            hand := _HANDS.get(text.lower()), None if hand else text or None, mark is not None,
        )
        for (text, start, end), stroke, apex, mark in zip(
            gestures, strokes, apexes, marks, strict=True
        )
    ]  # fmt: skip


def _within(gestures: list[Word], parts: list[Word]) -> list[Word | None]:
    """Match each gesture to its stroke or apex, shortest first, since gestures may overlap."""
    free = sorted(parts, key=lambda part: part.start)
    found: list[Word | None] = [None] * len(gestures)
    for index in sorted(range(len(gestures)), key=lambda n: gestures[n].end - gestures[n].start):
        _, start, end = gestures[index]
        first = max(0, bisect_left(free, start, key=lambda part: part.start) - 1)
        near = free[first : bisect_left(free, end + SAME_SECONDS, key=lambda part: part.start)]
        shared = [min(end, part.end) - max(start, part.start) for part in near]
        # An apex on a gesture's last moment lasts a frame past it, and so only touches it.
        touching = [
            (share, -n)
            for n, (share, part) in enumerate(zip(shared, near, strict=True))
            if share > 0 or (part.text == "apex" and part.start == end)
        ]
        if touching:
            found[index] = free.pop(first - max(touching)[1])
    return found


read_corrections = Reader(
    ("person", "hand", "start", "end", "apex"), ("gestures", "apexes"), _from_row, _from_tiers
).read
