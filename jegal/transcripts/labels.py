"""A user's own labels of gestures, from a tier or a table."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from jegal import calls
from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.storage import Location
from jegal.tables import read_table
from jegal.transcripts.cues import Cue, CuesByTier, checked, without_copies
from jegal.transcripts.formats.eaf import elan_tiers
from jegal.transcripts.formats.praat import textgrid_tiers
from jegal.transcripts.formats.table import check_whole, find_columns, read_cue
from jegal.transcripts.vocabulary import are_codes, is_rest
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

# The verdicts of `jegal spot`, whose corrected files come back as labels.
GESTURED, NOT_GESTURED, NOT_VISIBLE = "gestured", "not gestured", "not visible"
CANNOT_TELL = "cannot tell"
VERDICTS = (GESTURED, NOT_GESTURED, CANNOT_TELL, NOT_VISIBLE)
_VALUE_COLUMNS = ("label", "gesture", "phase", "value", "annotation", "type", "class", "category")
_VALUE_TITLE = re.compile(r"(?:label|phase|type|class|category)$")


class GestureLabels(list[Word]):
    """The labels that are gestures. `others` are the file's rests and other verdicts."""

    def __init__(self, gestures: Iterable[Word] = (), others: Iterable[Word] = ()) -> None:
        super().__init__(gestures)
        self.others = list(others)


@calls.checked
def read_labels(
    file: str | Path | Location,
    tier: str | None = None,
    values: str | Collection[str] | None = None,
) -> GestureLabels:
    """The gestures marked on a tier of an ELAN file or TextGrid, or in the rows of a table.

    Labels such as "rest" and "NoGesture" are left out. With `values`, exactly those labels count.
    """
    location = file if isinstance(file, Location) else Location.of(file)
    labels = read_any_labels(location, tier, values)
    if not labels:
        others = _listed(label.text for label in labels.others)
        present = f": its labels are {others}" if others else ""
        raise JegalError(f"{location.name} labels no gesture{present}")
    return labels


def read_any_labels(
    file: Location, tier: str | None, values: str | Collection[str] | None
) -> GestureLabels:
    """As `read_labels`, but a file may have no gestures. They come in order of time."""
    with naming_labels(file):
        marked, are_words = _read(file, tier)
    if values:
        wanted = set(map(label_key, [values] if isinstance(values, str) else values))
        labels = [label for label in marked if label_key(label.text) in wanted]
        if labels and (absent := wanted - {label_key(label.text) for label in labels}):
            log.warning("%s has no label %s.", file.name, _listed(sorted(absent)))
    elif are_words:
        labels = [label for label in marked if label.text not in set(VERDICTS) - {GESTURED}]
    else:
        labels = _without_rests(marked, file.name)
    texts = {label.text for label in labels}
    others = [label for label in marked if label.text not in texts]
    return GestureLabels(sorted(labels, key=lambda label: label.start), others)


@contextmanager
def naming_labels(file: Location) -> Iterator[None]:
    """Within the block, an error names the file."""
    try:
        yield
    except OSError as error:
        raise JegalError(f"cannot read the labels {file}: {error.strerror}") from error
    except JegalError as error:
        raise JegalError(f"cannot read the labels {file.name}: {error}") from error


def has_tiers(file: Location) -> bool:
    """Any other file of labels is a table."""
    return file.name.lower().endswith((".eaf", ".textgrid"))


def read_tiers(file: Location) -> CuesByTier:
    with file.local_copy() as path:
        if path.suffix.lower() == ".eaf":
            return elan_tiers(path)
        tiers = textgrid_tiers(path.read_bytes())  # here, an interval without text is a gap
    return {name: [cue for cue in cues if cue.text.strip()] for name, cues in tiers.items()}


def label_key(text: str) -> str:
    """The same for a label however it was typed: in capitals, say, or with a full stop after it."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def as_verdict(text: str, place: str) -> str:
    verdict = label_key(text.replace("_", " "))
    if verdict not in VERDICTS:
        raise JegalError(f"{place}: the verdict {text[:40]!r} is none of {_listed(VERDICTS)}")
    return verdict


def _without_rests(labels: list[Word], name: str) -> list[Word]:
    texts = {label.text for label in labels}
    others = [label.text for label in labels if not is_rest(label.text)]
    among_words = len(set(others)) > 2 and not are_codes(others)
    rests = {text for text in texts if is_rest(text, among_words)}
    if rests - set(VERDICTS):
        log.info("In %s, these labels are not gestures: %s.", name, _listed(sorted(rests)))
    return [label for label in labels if label.text not in rests]


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(repr, list(dict.fromkeys(texts))[:12]))


def _read(file: Location, tier: str | None) -> tuple[list[Word], bool]:
    """The labels, and whether their texts are the words that were gestured."""
    if has_tiers(file):
        tiers, are_words = read_tiers(file), False
    else:
        with file.local_copy() as path:
            tiers, are_words = _table_tiers(decode(path.read_bytes()))
        tier = None if tiers.keys() == {""} else tier
    used = [name for name, cues in tiers.items() if cues]
    if not used:
        return [], False
    if tier is None and len(used) == 1:
        (tier,) = used
    if tier not in tiers:
        raise JegalError(f"name the gestures' tier with --label-tier: {', '.join(map(repr, used))}")
    return _timed(without_copies(tiers[tier])), are_words


def _timed(cues: list[Cue]) -> list[Word]:
    """As in ELAN, subdivisions that were never aligned share their parent's time equally."""
    edges = np.array([(cue.start, cue.end) for cue in map(checked, cues)], float).ravel()
    known = ~np.isnan(edges)
    if not known.any():
        return []
    places = (np.arange(len(edges)) + 1) // 2  # an end and the next start are one boundary
    edges[~known] = np.interp(places[~known], places[known], edges[known])
    spans = edges.reshape(-1, 2).tolist()
    return [Word(cue.text.strip(), *span) for cue, span in zip(cues, spans, strict=True)]


def _table_tiers(text: str) -> tuple[CuesByTier, bool]:
    """A table without a `tier` column has one tier, with no name."""
    table = read_table(text, lambda keys: None not in find_columns(keys)[1:])
    if table is None:
        raise JegalError(
            "it must be an .eaf, a .TextGrid, or a table with start and end in seconds"
        )
    check_whole(table, text)
    if len({row.get("video") for row in table.rows}) > 1:
        raise JegalError("it labels several videos: give each its own file")
    tiers: CuesByTier = {}
    columns = [name or "" for name in find_columns(list(table.titles))]
    if "verdict" not in table.titles:
        fallback = columns[0] or next(filter(_VALUE_TITLE.search, table.titles), "")
        columns[0] = next((name for name in _VALUE_COLUMNS if name in table.titles), fallback)
    for row in table.rows:
        cue = read_cue(row, *columns)
        if cue.start is None or cue.end is None:
            raise row.error("it needs a start and an end")
        typed = row.cells.get("verdict", "") if "verdict" in table.titles else GESTURED
        verdict = as_verdict(typed, f"row {row.line}")
        marked = cue if verdict == GESTURED else Cue(verdict, cue.start, cue.end)
        tiers.setdefault(row.get("tier") or "", []).append(marked)
    return tiers, "verdict" in table.titles or columns[0] == "word"
