"""A person's labels for one recording: their gestures, and the time and the people they cover."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jegal.annotation.measures import GivenGesture, Measurer, frames_of
from jegal.annotation.observation import Observation
from jegal.annotation.results import Gesture
from jegal.annotation.units import find_units
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.metrics.agreement import flags_of
from jegal.storage import Location
from jegal.transcripts.labels import CANNOT_TELL, NOT_VISIBLE, label_key, read_any_labels
from jegal.transcripts.vocabulary import is_rest
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

_PHASE = re.compile(
    r"(?P<hold>.*hold)|(?P<preparation>prep.*)|(?P<stroke>strokes?)"
    r"|(?P<retraction>(?:partial\W*)?(?:retr.*|recov.*|return))"
)
_TOUCHING_SECONDS = 0.15  # phases that are drawn by hand do not quite meet
_SLIP_FRAMES = FRAME_RATE  # a gap or a movement this short is ignored
# A gap between labels was skipped if it holds this much movement, and many times what others do.
_SKIPPED_FRAMES, _SKIPPED_RATIO = 8 * FRAME_RATE, 10
_MAX_EDGE_FRAMES = 10 * FRAME_RATE  # a still start or end of a recording is rest, up to this long
_PERSON_SHARE = 0.5  # of the best match between a person's movement and the labels


class Labels(NamedTuple):
    """What a file holds."""

    gestures: Sequence[GivenGesture]
    others: Sequence[Word] = ()  # rests, and the labels that --label-value leaves out


@dataclass(frozen=True)
class Labelled:
    """A recording with its labels."""

    seen: Observation
    gestures: list[Gesture]
    covered: np.ndarray  # bool, for each frame of the file: whether it was annotated
    people: list[str]  # who was annotated

    def document(self) -> dict[str, Any]:
        return {
            "video": self.seen.source.name,
            "people": self.people,
            "spans": (np.array(true_runs(self.covered)) / FRAME_RATE).tolist(),
            "gestures": len(self.gestures),
        }


def read_own_labels(file: Location, tier: str | None, values: Collection[str]) -> Labels:
    """Phases are joined into gestures."""
    chosen = read_any_labels(file, tier, values)
    phases = {_phase(label) for label in chosen} - {None}
    if "stroke" in phases and len(phases) > 1:
        return Labels(list(map(_from_phases, _grouped(chosen))), chosen.others)
    return Labels([_given(label) for label in chosen], chosen.others)


def place_labels(seen: Observation, labels: Labels) -> Labelled:
    """Work out whom and what time the labels cover, and measure their gestures."""
    first, last = seen.frames.start / FRAME_RATE, seen.frames.stop / FRAME_RATE
    given = [each for each in labels.gestures if first < each.end and each.start < last]
    if outside := len(labels.gestures) - len(given):
        problem = "%d labels of %s are left out, as they are not between %g and %g s."
        log.warning(problem, outside, seen.source.name, first, last)
    measurer = Measurer(seen)
    moving = {person: np.zeros(seen.frames.stop, bool) for person, _ in seen.tracks}
    for person, wrists in seen.tracks:
        moving[person][wrists.first :][: len(wrists)] |= find_units(measurer.activity(wrists))
    marked = flags_of(list(map(frames_of, given)), seen.frames.stop)
    people = {each.person for each in given if each.person} or _labelled_people(moving, marked)
    theirs = np.any([flags & (person in people) for person, flags in moving.items()], axis=0)
    gestures = [_measured(measurer, each, people) for each in given]
    covered = _covered(seen.frames, marked, labels.others, theirs)
    return Labelled(seen, gestures, covered, sorted(people))


def _covered(
    frames: range, gestures: np.ndarray, others: Sequence[Word], moving: np.ndarray
) -> np.ndarray:
    """The annotated frames: the labels, and the gaps between them that are probably rest."""
    covered = gestures | flags_of(list(map(frames_of, others)), frames.stop)
    covered[: frames.start] = False
    if not covered.any():
        return covered
    gaps = [slice(max(first, frames.start), stop) for first, stop in true_runs(~covered)]
    inner = [gap for gap in gaps if frames.start < gap.start and gap.stop < frames.stop]
    long = [gap for gap in inner if gap.stop - gap.start > _SLIP_FRAMES]
    # Someone who labels rest leaves no other gaps in what they annotate.
    labels_rest = sum(is_rest(label.text) for label in others) > len(long)
    usual = np.quantile([0, *(moving[gap].sum() for gap in long)], 0.5, method="lower")
    for gap in gaps:
        length, movement = gap.stop - gap.start, moving[gap].sum()
        if labels_rest:
            covered[gap] = length <= _SLIP_FRAMES
        elif frames.start < gap.start and gap.stop < frames.stop:
            covered[gap] = movement <= max(_SKIPPED_FRAMES, _SKIPPED_RATIO * usual)
        else:
            covered[gap] = length <= _MAX_EDGE_FRAMES and movement <= _SLIP_FRAMES
    unknown = [frames_of(x) for x in others if label_key(x.text) in (CANNOT_TELL, NOT_VISIBLE)]
    return covered & (gestures | ~flags_of(unknown, frames.stop))


def _labelled_people(moving: dict[str, np.ndarray], marked: np.ndarray) -> set[str]:
    """Those whose movement falls within the labels more often than it would by chance."""
    if not marked.any() or len(moving) == 1:
        return set(moving)
    first, last = np.flatnonzero(marked)[[0, -1]]
    span = slice(first, last + 1)
    hits = {
        person: marked[span][flags[span]].mean()
        for person, flags in moving.items()
        if flags[span].any()
    }
    if not hits:
        return set(moving)
    best, chance = max(hits.values()), marked[span].mean()
    needed = min(best, chance + _PERSON_SHARE * (best - chance))
    return {person for person, share in hits.items() if share >= needed}


def _measured(measurer: Measurer, given: GivenGesture, people: set[str]) -> Gesture:
    """It goes to whichever of the annotated `people` moves most in it."""
    if not given.person and (track := measurer.busiest(given, people)):
        given = given._replace(person=track.person)
    gesture = measurer.measure(given)
    if given.apex is None and given.stroke_start is not None:
        stroke = given._replace(start=gesture.stroke_start, end=gesture.stroke_end)
        gesture = replace(gesture, apex=measurer.measure(stroke).apex)
    return gesture


def _phase(label: Word) -> str | None:
    match = _PHASE.fullmatch(label_key(label.text))
    return match.lastgroup if match else None


def _grouped(phases: list[Word]) -> list[list[Word]]:
    """A gesture ends at a gap, after its retraction, or where the next one is prepared or made."""
    groups: list[list[Word]] = []
    for label in phases:
        before = list(map(_phase, groups[-1])) if groups else []
        if (
            not before
            or label.start - groups[-1][-1].end > _TOUCHING_SECONDS
            or ("retraction" in before and _phase(label) not in ("retraction", "hold"))
            or ("stroke" in before and _phase(label) in ("preparation", "stroke"))
        ):
            groups.append([])
        groups[-1].append(label)
    return groups


def _from_phases(phases: list[Word]) -> GivenGesture:
    text, end = ", ".join(label.text for label in phases), max(label.end for label in phases)
    stroke = next((label for label in phases if _phase(label) == "stroke"), None)
    return _given(Word(text, phases[0].start, end), stroke)


def _given(label: Word, stroke: Word | None = None) -> GivenGesture:
    stroke = label if stroke is None and _phase(label) == "stroke" else stroke
    given = GivenGesture(label.start, label.end, label=label.text or None)
    return given._replace(stroke_start=stroke.start, stroke_end=stroke.end) if stroke else given
