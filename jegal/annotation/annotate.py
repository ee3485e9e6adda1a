"""From an observed recording to its gestures, found by rules or given as intervals."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from jegal.annotation.measures import GivenGesture, Measurer, measure
from jegal.annotation.observation import Observation
from jegal.annotation.phases import find_gestures
from jegal.annotation.results import Annotation, Gesture
from jegal.annotation.voice import with_voice
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


def find_all(seen: Observation) -> Annotation:
    return annotation_of(seen, gestures_by_rules(seen))


def gestures_by_rules(seen: Observation) -> list[Gesture]:
    """Everyone's, without words or pitch."""
    return [
        measure(wrists, phases, person)
        for person, wrists in seen.tracks
        for phases in find_gestures(wrists)
    ]


def measure_intervals(seen: Observation, intervals: Sequence[Word]) -> Annotation:
    """A user's own intervals as gestures, with their own times and labels."""
    measurer = Measurer(seen)
    given = (GivenGesture(start, end, label=label) for label, start, end in intervals)
    gestures = [measurer.measure(each) for each in given if measurer.busiest(each)]
    if unseen := len(intervals) - len(gestures):
        problem = "%d of the intervals of %s are left out, as no hand is in view during them."
        log.warning(problem, unseen, seen.source.name)
    return replace(annotation_of(seen, gestures), method="your own intervals")


def annotation_of(seen: Observation, gestures: list[Gesture]) -> Annotation:
    in_view: dict[str, list[tuple[float, float]]] = {}
    for person, wrists in seen.tracks:
        in_view.setdefault(person, []).extend(
            ((wrists.first + first) / FRAME_RATE, (wrists.first + stop) / FRAME_RATE)
            for first, stop in true_runs(wrists.seen[:, 0] | wrists.seen[:, 1])
        )
    if not any(in_view.values()):
        log.warning("No hand is in view in %s, so it has no gestures to find.", seen.source.name)
    gestures = with_voice(seen, sorted(gestures, key=lambda each: (each.start, each.person)))
    return Annotation(seen.source, gestures, seen.frames.stop / FRAME_RATE, in_view, seen.array)
