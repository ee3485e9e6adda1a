"""ELAN's files, also as scripts write them: with ids missing or repeated, or decimal times."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from jegal.errors import JegalError
from jegal.transcripts.cues import Cue, CuesByTier, named_tiers

_Span = tuple[float | None, float | None]


def elan_tiers(path: Path) -> CuesByTier:
    """Times are on the video's clock, and None where a subdivision was never aligned."""
    with refusing_damage():
        root = parse_elan(path.read_bytes())
        document = _Document(root, time_origin(root, path.stem))
        return named_tiers(
            (tier.get("TIER_ID", ""), document.cues(tier)) for tier in root.iter("TIER")
        )


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except JegalError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise JegalError("it is damaged, or is not an ELAN file") from error


def parse_elan(content: bytes, keep_comments: bool = False) -> Element:
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=keep_comments))
    root = ElementTree.fromstring(content.lstrip(), parser)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError("another kind of XML")
    return root


def time_origin(root: Element, stem: str) -> int:
    """ELAN counts from an offset into the video when several recordings were synchronised."""
    media = [item.attrib for item in root.iterfind("HEADER/MEDIA_DESCRIPTOR")]
    videos = [item for item in media if not item.get("MIME_TYPE", "").startswith("audio")] or media
    namesakes = [item for item in videos if PurePosixPath(item.get("MEDIA_URL", "")).stem == stem]
    written = [item.get("TIME_ORIGIN", "0") for item in namesakes or videos]
    if not all(re.fullmatch(r"\s*[-+]?\d{1,15}(?:\.\d*)?\s*", origin) for origin in written):
        raise JegalError("a video's time offset is not a number of milliseconds")
    origins = {round(float(origin)) for origin in written}
    if len(origins) > 1:
        raise JegalError(
            "its videos have different time offsets: give it the name of the video it is for"
        )
    return origins.pop() if origins else 0


class _Document:
    def __init__(self, root: Element, origin: int) -> None:
        self._slots: dict[str, float | None] = {}
        for slot in root.iter("TIME_SLOT"):
            name, value = slot.attrib["TIME_SLOT_ID"], slot.get("TIME_VALUE", "").strip()
            seconds = (float(value) + origin) / 1000 if value else None
            if self._slots.setdefault(name, seconds) != seconds:
                raise JegalError(f"its time slot {name[:40]!r} has two different times")
        self._by_id: dict[str, list[tuple[Element, Element]]] = {}
        for tier in root.iter("TIER"):
            for item in tier.iterfind("ANNOTATION/*[@ANNOTATION_ID]"):
                self._by_id.setdefault(item.attrib["ANNOTATION_ID"], []).append((tier, item))

    def cues(self, tier: Element) -> list[Cue]:
        aligned = tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")
        cues = [Cue(_value(item), *self._span(tier, item)) for item in aligned]
        # A symbolic subdivision has only its parent's times, so its parts make one cue.
        referring = tier.iterfind("ANNOTATION/REF_ANNOTATION")
        for span, parts in groupby(referring, key=lambda item: self._span(tier, item)):
            cues.append(Cue(" ".join(map(_value, parts)), *span))
        return cues

    def _span(self, tier: Element, item: Element) -> _Span:
        if item.tag == "ALIGNABLE_ANNOTATION":
            start, end = (self._slots[item.attrib[f"TIME_SLOT_REF{n}"]] for n in (1, 2))
            return start, end
        name = item.attrib["ANNOTATION_REF"]
        parents = self._by_id[name]
        if len(parents) > 1:  # some scripts number each tier's annotations from 1
            parents = [p for p in parents if p[0].get("TIER_ID") == tier.get("PARENT_REF")]
        if len(parents) != 1:
            raise JegalError(f"an annotation refers to {name[:40]!r}, which is the id of several")
        return self._span(*parents[0])


def _value(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE", "")
