"""One page, with no connection needed, on which a click on a word plays its gesture."""

import base64
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, repeat
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader

from jegal.media.clips import SoundedFrame, write_clip
from jegal.media.clock import FRAME_RATE, SAMPLES_PER_FRAME
from jegal.spotting.clips import footage, has_pictures, word_frames
from jegal.spotting.results import SpottedWord, Spotting
from jegal.storage import Location
from jegal.transcripts.tiers import printable

MAX_EMBEDDED_FRAMES = 10 * 60 * FRAME_RATE  # past this, the page links to the videos instead
_PREVIEW_SIDE, _PREVIEW_CRF = 640, 31
_BLANK = np.zeros((360, 640, 3), np.uint8), np.zeros(SAMPLES_PER_FRAME, np.int16)


def spot_page(spottings: Sequence[Spotting], out: Location) -> bytes:
    stretches = [_stretches(spotting.words) for spotting in spottings]
    embedded = sum(map(len, chain(*stretches))) <= MAX_EMBEDDED_FRAMES
    recordings = [
        _recording(spotting, needed if embedded else None, out)
        for spotting, needed in zip(spottings, stretches, strict=True)
    ]
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    templates.filters["printable"] = printable
    page = templates.get_template("page.html")
    return page.render(recordings=recordings, nonce=secrets.token_hex(16)).encode()


def _recording(spotting: Spotting, needed: list[range] | None, out: Location) -> dict[str, Any]:
    video, address = spotting.source.video, None
    if needed and has_pictures(spotting):
        address = _preview(spotting, needed)
    elif needed is None and video and video.is_local and out.is_local:
        address = "./" + quote(os.fsencode(os.path.relpath(video.path, out.parent.path)))
    # The preview leaves out what lies between the stretches.
    starts = np.array([stretch.start for stretch in needed or [range(0)]])
    skipped = starts - np.cumsum([0, *map(len, needed or [])])[: len(starts)]

    def played(word: SpottedWord) -> tuple[SpottedWord, float, float]:
        frames = word_frames(word)
        first = frames.start - int(skipped[starts.searchsorted(frames.start, "right") - 1])
        return word, first / FRAME_RATE, (first + len(frames)) / FRAME_RATE

    lines = [list(map(played, line)) for line in _lines(spotting)]
    return {"spotting": spotting, "address": address, "linked": needed is None, "lines": lines}


def _lines(spotting: Spotting) -> Iterator[list[SpottedWord]]:
    """A new line at each change of speaker, and at least every quarter of a minute."""
    for _, line in groupby(spotting.words, key=lambda word: (word.person, word.start // 15)):
        yield list(line)


def _stretches(words: Sequence[SpottedWord]) -> list[range]:
    merged: list[range] = []
    for frames in sorted(map(word_frames, words), key=lambda frames: frames.start):
        if merged and frames.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, frames.stop))
        else:
            merged.append(frames)
    return merged


def _preview(spotting: Spotting, stretches: list[range]) -> str:
    def whole(frames: range) -> Iterator[SoundedFrame]:
        return islice(chain(footage(spotting, frames), repeat(_BLANK)), len(frames))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "preview.mp4")
        write_clip(path, chain.from_iterable(map(whole, stretches)), _PREVIEW_SIDE, _PREVIEW_CRF)
        return "data:video/mp4;base64," + base64.b64encode(path.read_bytes()).decode()
