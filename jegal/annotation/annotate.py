"""From an observed recording to its gestures, found by rules or given as intervals."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jegal.annotation.measures import measure
from jegal.annotation.observation import Observation
from jegal.annotation.phases import extents, find_gestures, phases_of
from jegal.annotation.results import Annotation, Gesture
from jegal.annotation.units import Activity
from jegal.annotation.voice import with_voice
from jegal.annotation.wrists import Wrists
from jegal.keypoints.activity import true_runs
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)


def find_all(seen: Observation) -> Annotation:
    """Everyone's gestures, by the rules."""
    gestures = [
        measure(wrists, phases, person)
        for person, wrists in seen.tracks
        for phases in find_gestures(wrists)
    ]
    return annotation_of(seen, gestures)


def measure_intervals(seen: Observation, intervals: Sequence[Word]) -> Annotation:
    """A user's own intervals as gestures, with their own times and labels."""
    gestures = list(as_gestures(seen, intervals))
    if unseen := len(intervals) - len(gestures):
        problem = "%d of the intervals of %s are left out, as no hand is in view during them."
        log.warning(problem, unseen, seen.source.name)
    return replace(annotation_of(seen, gestures), method="your own intervals")


def as_gestures(seen: Observation, intervals: Sequence[Word]) -> Iterator[Gesture]:
    """Each interval goes to the person who moves most in it."""
    activities: dict[Wrists, Activity] = {}
    for label, start, end in intervals:
        first, stop = to_frames(start), max(to_frames(end), to_frames(start) + 1)
        candidates = [
            (person, wrists, rows)
            for person, wrists in seen.tracks
            if (rows := wrists.rows(range(first, stop))) and wrists.seen[rows].any()
        ]
        if not candidates:
            continue
        person, wrists, rows = max(candidates, key=lambda each: extents(*each[1:]).max())
        activity = activities.get(wrists) or activities.setdefault(wrists, Activity.of(wrists))
        (phases,) = phases_of(wrists, activity, rows, split=False)
        found = measure(wrists, phases, person)
        stroke_start, apex, stroke_end = (
            min(max(time, start), end)
            for time in (found.stroke_start, found.apex, found.stroke_end)
        )
        yield replace(
            found, start=start, end=end, duration=round(end - start, 3), label=label,
            stroke_start=stroke_start, stroke_end=stroke_end, apex=apex,
        )  # fmt: skip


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
