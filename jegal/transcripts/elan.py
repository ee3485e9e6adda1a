"""ELAN files: a new one, or a copy of the user's own with tiers added.

This works on the XML itself. A round trip through pympi would drop the links from the user's
annotations to their controlled vocabularies.
"""

import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from jegal.backups import write_output
from jegal.errors import JegalError
from jegal.storage import Location, real_path
from jegal.transcripts.formats.eaf import parse_elan, refusing_damage, time_origin
from jegal.transcripts.tiers import Lane, Tiers, lanes, printable

_TYPE = "jegal"
_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_BEFORE_TYPES = ("LICENSE", "HEADER", "TIME_ORDER", "TIER")  # the schema fixes the order


def write_elan(
    out: Location, tiers: Tiers, media: Sequence[Location] = (), own: Location | None = None
) -> None:
    """Write `tiers` (name → (start, end, text) in seconds), with `media` linked, the video first.

    With `own`, they are added to a copy of that file, which keeps its own media if it has any.
    """
    root, origin = (_new_document(), 0) if own is None else read_own(own, out, media)
    header = _child(root, "HEADER")
    if own is not None:
        _keep_links(header, own, out)
    if header.find("MEDIA_DESCRIPTOR") is None:
        header[:0] = [media_descriptor(file, out) for file in media]
    # ELAN cannot show what comes before the offset at which the user's file starts the video.
    shift = origin / 1000
    shifted = {
        name: [(start - shift, end - shift, text) for start, end, text in found if end > shift]
        for name, found in tiers.items()
    }
    _add_tiers(root, lanes(shifted, {tier.get("TIER_ID", "") for tier in root.iter("TIER")}))
    ElementTree.indent(root, "    ")
    write_output(out, ElementTree.tostring(root, "UTF-8", xml_declaration=True), copy_of=own)


def read_own(own: Location, out: Location, media: Sequence[Location]) -> tuple[Element, int]:
    """The user's document, and the millisecond of `media` at which it starts.

    Call it before long work too, to refuse a bad file early.
    """
    if not own.exists():
        raise JegalError(f"{own} does not exist")
    if real_path(own) == real_path(out):
        raise JegalError(f"tiers are added to a copy of {own.name}: give --out another name")
    try:
        with refusing_damage():
            root = parse_elan(own.read_bytes(), keep_comments=True)
            if root.find("HEADER") is None or root.find("TIME_ORDER") is None:
                raise ValueError("a part that the schema requires is missing")
            _mend(root)
            return root, time_origin(root, Path(media[0].name).stem if media else "")
    except JegalError as error:
        raise JegalError(f"cannot add to {own.name}: {error}") from error


def _mend(root: Element) -> None:
    """Scripts write decimal times, and leave out or repeat ids. ELAN's schema allows neither."""
    for slot in root.iter("TIME_SLOT"):
        if re.fullmatch(r"\d{1,15}\.\d*", value := slot.get("TIME_VALUE", "")):
            slot.set("TIME_VALUE", str(round(float(value))))
    numbers, seen = _numbers(root, "ANNOTATION_ID"), {""}
    renamed: dict[tuple[str | None, str | None], str] = {}  # by tier and old id
    annotations = [(t, item) for t in root.iter("TIER") for item in t.iterfind("ANNOTATION/*")]
    for tier, item in annotations:
        if (name := item.get("ANNOTATION_ID", "")) in seen and isinstance(item.tag, str):
            item.set("ANNOTATION_ID", f"a{next(numbers)}")
        renamed.setdefault((tier.get("TIER_ID"), name), item.get("ANNOTATION_ID", ""))
        seen.add(name)
    for tier, item in annotations:
        for key, owner in (("ANNOTATION_REF", "PARENT_REF"), ("PREVIOUS_ANNOTATION", "TIER_ID")):
            if name := item.get(key, ""):
                item.set(key, renamed.get((tier.get(owner), name), name))


def _new_document() -> Element:
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", AUTHOR="jegal", DATE=date, FORMAT="3.0", VERSION="3.0")
    root.set(_SCHEMA, "http://www.mpi.nl/tools/elan/EAFv3.0.xsd")
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(root, "TIME_ORDER")
    return root


def _child(root: Element, tag: str) -> Element:
    return next(root.iterfind(tag))


def media_descriptor(file: Location, out: Location) -> Element:
    kind = mimetypes.guess_type(file.name)[0] or "video/*"
    url = printable(f"file://{file}" if file.is_local else file.address)
    descriptor = Element("MEDIA_DESCRIPTOR", MEDIA_URL=url, MIME_TYPE=kind)
    if file.is_local == out.is_local:
        descriptor.set("RELATIVE_MEDIA_URL", _relative(file, out))
    return descriptor


def _keep_links(header: Element, own: Location, out: Location) -> None:
    """A copy in another folder must still find the media."""
    if own.parent != out.parent and own.is_local == out.is_local:
        for item in header:
            for key in item.attrib.keys() & {"RELATIVE_MEDIA_URL", "RELATIVE_LINK_URL"}:
                item.set(key, _relative(own.parent / item.attrib[key].removeprefix("file:"), out))


def _relative(file: Location, out: Location) -> str:
    path = printable(os.path.relpath(file.path, out.parent.path))
    return path if path.startswith("../") else f"./{path}"


def _add_tiers(root: Element, tiers: dict[str, Lane]) -> None:
    slots, annotations = _numbers(root, "TIME_SLOT_ID"), _numbers(root, "ANNOTATION_ID")
    order, added = _child(root, "TIME_ORDER"), []

    def slot(milliseconds: int) -> str:
        name = f"ts{next(slots)}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(milliseconds))
        return name

    for name, lane in tiers.items():
        added.append(tier := Element("TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=name))
        for start, end, text in lane:
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{next(annotations)}",
                TIME_SLOT_REF1=slot(start),
                TIME_SLOT_REF2=slot(end),
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = text
    if root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{_TYPE}']") is None:
        kind = {"GRAPHIC_REFERENCES": "false", "TIME_ALIGNABLE": "true"}
        added.append(Element("LINGUISTIC_TYPE", kind, LINGUISTIC_TYPE_ID=_TYPE))
    place = 1 + max(index for index, child in enumerate(root) if child.tag in _BEFORE_TYPES)
    root[place:place] = added
    # ELAN numbers the user's next annotation from this.
    header = _child(root, "HEADER")
    last = header.find("PROPERTY[@NAME='lastUsedAnnotationId']")
    if last is None:
        last = SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId")
    last.text = str(next(annotations) - 1)


def _numbers(root: Element, key: str) -> Iterator[int]:
    """Numbers above those in any of the document's ids of this kind."""
    used = (int(re.sub(r"\D", "", item.get(key, ""))[:18] or 0) for item in root.iter())
    return count(max(used) + 1)
