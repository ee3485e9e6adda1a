"""Praat's TextGrids, in the long, short, chronological and binary forms."""

import io
import re
import struct
from collections import deque
from typing import Any

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, CuesByTier, named_tiers

_BINARY = b"ooBinaryFile\x08TextGrid"
_TEXT_HEADER = re.compile(r'\s*(?:File type = "ooTextFile|"Praat chronological TextGrid)')
# As in Praat, only texts and free-standing numbers count, so the long form equals the short one.
_TOKEN = re.compile(
    r'(?<== )"(?P<line>(?:[^"\n]*+"[^"\n]*+")*[^"\n]*+)"(?=[ \t]*$)'  # scripts leave quotes single
    r'|"(?P<text>(?:[^"]++|"")*+)"'
    r"|(?<![^\s=])(?P<number>[-+]?(?:\d++[.,]?\d*+|\.\d++)(?:[eE][-+]?\d++)?)(?![^\s!])"
    r"|!.*",
    re.MULTILINE,
)
_INTERVALS, _POINTS = "IntervalTier", "TextTier"
_OVERHANG_SECONDS = 1.0  # scripts are careless about where a tier ends

_Tier = tuple[str, str, list[Cue]]  # class, name and intervals


def is_textgrid(text: str) -> bool:
    return _TEXT_HEADER.match(text) is not None


def textgrid_tiers(content: bytes) -> CuesByTier:
    """The interval tiers. Tiers of points are left out."""
    text = None if content.startswith(_BINARY) else decode(content)
    try:
        tiers = _binary_tiers(content) if text is None else _text_tiers(_Tokens(text))
        if not {kind for kind, _, _ in tiers} <= {_INTERVALS, _POINTS}:
            raise ValueError("an unknown class of tier")
    except JegalError:
        raise
    except (ValueError, LookupError, OverflowError, struct.error):
        raise JegalError("it is damaged, or is not a TextGrid") from None
    return named_tiers((name, cues) for kind, name, cues in tiers if kind == _INTERVALS)


class _Tokens:
    def __init__(self, text: str) -> None:
        self.has_no_tiers = text.rstrip().endswith("<absent>")
        self._left: deque[str | float] = deque(
            float(token[kind].replace(",", "."))
            if kind == "number"
            else token[kind].replace('""', '"')
            for token in _TOKEN.finditer(text)
            if (kind := token.lastgroup)
        )

    def __bool__(self) -> bool:
        return bool(self._left)

    def is_next(self, kind: type) -> bool:
        return bool(self._left) and isinstance(self._left[0], kind)

    def take(self, *kinds: type) -> list[Any]:
        values = [self._left.popleft() for _ in kinds]
        if not all(map(isinstance, values, kinds)):
            raise ValueError("a text stands for a number, or a number for a text")
        return values

    def entry(self, kind: str) -> Cue:
        if kind == _POINTS:
            time, text = self.take(float, str)
            return Cue(text, time, time)
        start, end, text = self.take(float, float, str)
        return Cue(text.strip(), start, end)


def _text_tiers(tokens: _Tokens) -> list[_Tier]:
    (form,) = tokens.take(str)
    if "chronological" in form:
        return _chronological_tiers(tokens)
    if tokens.take(str) != ["TextGrid"]:
        raise ValueError("another kind of Praat object")
    tokens.take(float, float)
    (tier_count,) = (0,) if tokens.has_no_tiers else tokens.take(float)
    tiers: list[_Tier] = []
    while tokens or len(tiers) < tier_count:
        kind, name, start, end, count = tokens.take(str, str, float, float, float)
        if end < start:
            raise ValueError("the tier ends before it starts")
        cues = []
        while tokens.is_next(float):  # the count may be wrong in a file that was edited by hand
            cues.append(tokens.entry(kind))
        if len(cues) < count and not tokens and not (cues and cues[-1].end == end):
            raise ValueError("the file is cut short")
        _check_inside(name, cues, start, end)
        tiers.append((kind, name, cues))
    return tiers


def _check_inside(tier: str, cues: list[Cue], start: float, end: float) -> None:
    for text, first, last, _ in cues:
        assert first is not None and last is not None
        if first < start - _OVERHANG_SECONDS or last > end + _OVERHANG_SECONDS:
            raise JegalError(
                f"{text[:40]!r} lasts from {first:g} to {last:g} s, but its tier {tier[:40]!r} "
                f"only from {start:g} to {end:g} s"
            )


def _chronological_tiers(tokens: _Tokens) -> list[_Tier]:
    *_, tier_count = tokens.take(float, float, float)
    tiers: dict[float, _Tier] = {}
    for number in range(1, int(tier_count) + 1):
        kind, name, _, _ = tokens.take(str, str, float, float)
        tiers[number] = kind, name, []
    while tokens:
        kind, _, cues = tiers[tokens.take(float)[0]]
        cues.append(tokens.entry(kind))
    return list(tiers.values())


def _binary_tiers(content: bytes) -> list[_Tier]:
    stream = io.BytesIO(content[len(_BINARY) :])

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", stream.read(struct.calcsize(f">{layout}")))

    def text() -> str:
        (length,) = take("H")
        if length != 0xFFFF:
            return take(f"{length}s")[0].decode("latin-1")
        units = b""
        for _ in range(take("H")[0]):  # characters, of which some take two units of UTF-16
            (unit,) = take("2s")
            units += unit + (take("2s")[0] if 0xD8 <= unit[0] <= 0xDB else b"")
        return units.decode("utf-16-be")

    tiers: list[_Tier] = []
    for _ in range(take("i")[0] if take("dd?")[2] else 0):
        kind, name, cues = take(f"{take('B')[0]}s")[0].decode(), text(), []
        for _ in range(take("ddi")[2]):
            times = take("d" if kind == _POINTS else "dd")
            cues.append(Cue(text().strip(), times[0], times[-1]))
        tiers.append((kind, name, cues))
    return tiers
