"""One offline page for any table of timed things. `annotate` and `spot` each describe their own."""

import hashlib
import json
import logging
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from jegal.annotation.review.footage import footage
from jegal.backups import write_output
from jegal.errors import JegalError
from jegal.media.clock import FRAME_RATE
from jegal.recordings.recording import Recording
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.transcripts.elan import media_descriptor

log = logging.getLogger(__name__)

MAX_EMBEDDED_FRAMES = 10 * 60 * FRAME_RATE  # past this, video and sound lie beside the page

Row = dict[str, Any]


class Field(NamedTuple):
    """A time that a key sets to the frame on screen, or a value that a key chooses."""

    column: str
    label: str = ""
    key: str = ""  # a time without one only stays between its neighbours


class Tier(NamedTuple):
    """One of each person's ELAN tiers: the columns that hold an interval's times and text."""

    name: str
    start: str
    end: str | None  # None if it lasts one frame
    text: str
    fixed_text: str | None = None  # written in its place


@dataclass(frozen=True, kw_only=True)
class Form:
    """What the rows are, and what may be changed in them. Strings name columns."""

    command: str
    noun: str  # what one row is
    columns: Sequence[str]  # of the CSV. If `verdict` is not one, rejected rows are left out
    tiers: Sequence[Tier]
    text: str
    score: str
    accepted: str  # the verdict of a row that has a gesture
    times: Sequence[Field]  # the gesture's, from its start to its end
    choices: Sequence[Field]  # each `label` is the value
    details: Sequence[str]  # shown for the chosen row
    spoken: Sequence[str] = ()  # the start and end of the row's word, if rows are words
    provenance_tier: str | None = None  # names the model and the threshold
    measures: Sequence[str] = ()  # emptied when a time or the hand changes
    new_row: Row | None = None  # if rows can be added


class Item(NamedTuple):
    row: Row  # at a threshold that its score reaches
    below: Row  # the cells that differ at a higher one
    initial: Row | None = None  # those that differ until the threshold is moved
    box: Sequence[float] | None = None  # the person's left, top, right and bottom, from 0 to 1


@dataclass(frozen=True, kw_only=True)
class Reviewed:
    source: Source
    name: str  # what `{name}` stands for
    open: Callable[[], Recording]
    stretches: list[range]  # the frames that can be played, in order
    people: list[str]
    items: list[Item]
    cells: Row = field(default_factory=dict)  # those that all its rows share


def write_page(
    out: Location,
    form: Form,
    recordings: Sequence[Reviewed],
    model: str,
    threshold: float,
    rejected: Iterable[Mapping[str, str]] = (),
) -> None:
    """`rejected` holds the `video` and `reason` of each recording that failed."""
    played = (len(s) for each in recordings if each.source.media for s in each.stretches)
    embedded = sum(played) <= MAX_EMBEDDED_FRAMES
    results = [_results(recording, out) for recording in recordings]
    # The browser keeps a person's work under this key, so it finds it only for the same results.
    key = hashlib.sha256(json.dumps([results, threshold]).encode()).hexdigest()
    data = {
        "key": f"jegal-{key}",
        "form": asdict(form),
        "model": model,
        "threshold": threshold,
        "frameRate": FRAME_RATE,
        "recordings": [
            result | _footage(recording, out, embedded)
            for result, recording in zip(results, recordings, strict=True)
        ],
    }
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template("page.html").render(
        data=data,
        form=form,
        rejected=list(rejected),
        nonce=secrets.token_hex(16),
    )
    write_output(out, page.encode(errors="replace"))


def merged(stretches: Iterable[range]) -> list[range]:
    """In order, with those that touch joined."""
    result: list[range] = []
    for frames in sorted(stretches, key=lambda frames: frames.start):
        if result and frames.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, frames.stop))
        else:
            result.append(frames)
    return result


def _results(recording: Reviewed, out: Location) -> Row:
    source, stretches = recording.source, recording.stretches or [range(FRAME_RATE)]
    return {
        "name": recording.name,
        "cells": {"video": source.name} | recording.cells,
        "start": stretches[0].start / FRAME_RATE,
        "end": stretches[-1].stop / FRAME_RATE,
        "people": recording.people,
        "linked": [media_descriptor(file, out).attrib for file in source.media],
        "items": [item._asdict() for item in recording.items],
    }


def _footage(recording: Reviewed, out: Location, embedded: bool) -> Row:
    try:
        return footage(recording.open(), recording.stretches, out, recording.name, embedded)
    except JegalError as error:  # the results are still worth having
        log.warning("%s cannot play %s: %s", out.name, recording.source.name, error)
        return {"problem": str(error)}
