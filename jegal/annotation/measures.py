"""A gesture's times and measures, whether the rules found it or a person marked it."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from jegal.annotation.observation import Arms, Observation
from jegal.annotation.phases import Hand, Phases, extents, phases_of, submovements
from jegal.annotation.results import Gesture
from jegal.annotation.units import Activity
from jegal.annotation.wrists import Wrists
from jegal.media.clock import FRAME_RATE, to_frames
from jegal.transcripts.word import Word


class GivenGesture(NamedTuple):
    """A gesture as a person gave it. What is None is measured."""

    start: float
    end: float
    stroke_start: float | None = None
    stroke_end: float | None = None
    apex: float | None = None
    person: str | None = None
    hand: Hand | None = None
    label: str | None = None
    is_marked: bool = False  # as corrected


def frames_of(span: Word | GivenGesture | Gesture) -> range:
    first = to_frames(span.start)
    return range(first, max(to_frames(span.end), first + 1))


def measure(wrists: Wrists, phases: Phases, person: str) -> Gesture:
    frames, stroke = phases.frames, phases.stroke
    rows = wrists.rows(frames)
    sides = {"left": [0], "right": [1], "both": [0, 1]}[phases.hand]
    return Gesture(
        person=person,
        hand=phases.hand,
        start=frames.start / FRAME_RATE,
        end=frames.stop / FRAME_RATE,
        stroke_start=stroke.start / FRAME_RATE,
        stroke_end=stroke.stop / FRAME_RATE,
        apex=phases.apex / FRAME_RATE,
        duration=len(frames) / FRAME_RATE,
        peak_speed=round(float(wrists.speed[rows].max()), 3),
        size=round(float(extents(wrists, rows).max()), 3),
        height=round(float(wrists.place[rows][:, sides, 1].max()), 3),
        submovements=len(submovements(wrists, rows)),
        holds=len(phases.holds),
        hold_seconds=sum(map(len, phases.holds)) / FRAME_RATE,
    )


class Measurer:
    """Measures the gestures that a person gave for one recording."""

    def __init__(self, seen: Observation) -> None:
        self._tracks, self.activity = seen.tracks, cache(Activity.of)
        self._people = {track.person for track in seen.tracks}

    def busiest(self, given: GivenGesture, people: Collection[str] | None = None) -> Arms | None:
        """The track that moves most in it, of `people` or of anyone. None if no hand is in view."""
        frames = frames_of(given)
        sizes = {
            track: extents(track.wrists, rows).max()
            for track in self._tracks
            if people is None or track.person in people
            if track.wrists.seen[rows := track.wrists.rows(frames)].any()
        }
        return max(sizes, key=sizes.__getitem__, default=None)

    def measure(self, given: GivenGesture) -> Gesture:
        """It keeps the given times, with the stroke and the apex moved inside them."""
        start, end = given.start, given.end
        tracked = self._people & {given.person}  # or else it has no person, or a user's own name
        if track := self.busiest(given, tracked or None):
            wrists = track.wrists
            rows = wrists.rows(frames_of(given))
            (phases,) = phases_of(wrists, self.activity(wrists), rows, split=False)
            phases = phases._replace(hand=given.hand or phases.hand)
            found = measure(wrists, phases, given.person or track.person)
        else:  # the person saw hands that the tracker did not
            found = Gesture(
                person=given.person or self._tracks[0].person, hand=given.hand or "both",
                start=start, end=end, stroke_start=start, stroke_end=end, apex=(start + end) / 2,
                duration=0,
            )  # fmt: skip

        def inside(name: str) -> float:
            time = getattr(given, name)
            return min(max(getattr(found, name) if time is None else time, start), end)

        return replace(
            found, start=start, end=end, duration=round(end - start, 3), apex=inside("apex"),
            stroke_start=inside("stroke_start"), stroke_end=inside("stroke_end"), label=given.label,
        )  # fmt: skip
