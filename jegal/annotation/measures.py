"""A gesture's times and measures."""

from jegal.annotation.phases import Phases, extents, submovements
from jegal.annotation.results import Gesture
from jegal.annotation.wrists import Wrists
from jegal.media.clock import FRAME_RATE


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
