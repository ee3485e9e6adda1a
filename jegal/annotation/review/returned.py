"""Reading jegal's own CSV and ELAN files, when they come back with a person's corrections."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.recordings.source import Source
from jegal.storage import Location
from jegal.tables import Row, as_text, read_table
from jegal.transcripts.cues import CuesByTier, checked, without_copies
from jegal.transcripts.formats.table import check_whole
from jegal.transcripts.formats.tiers import OWN_KINDS
from jegal.transcripts.labels import has_tiers, naming_labels, read_tiers
from jegal.transcripts.tiers import printable
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

CORRECTED = "corrected"  # the column, the tier, and that tier's text
SAME_SECONDS = 0.011  # a spreadsheet may round times to two decimals
_TIER = re.compile(r"(.+) (\w+)(?: \(\d+\))?")
_PERSON = re.compile(r"person \d+|unknown")
# Spreadsheets translate TRUE.
_YES = {"true", "1", "yes", "y", "x", CORRECTED, "wahr", "vrai", "verdadero", "vero", "waar"}

T = TypeVar("T")
PersonTiers = dict[str, list[Word]]  # by kind, such as `gestures`


@dataclass(frozen=True)
class Reader(Generic[T]):
    """How one command's files are recognised, and read into a list for each recording."""

    columns: Collection[str]  # which only its tables have, all together
    kinds: Collection[str]  # likewise, of a person's tiers
    from_row: Callable[[Row], T | None]
    from_tiers: Callable[[str, PersonTiers, float | None], list[T]]  # with the file's threshold

    def read(
        self, files: Mapping[str, Location], sources: Mapping[str, Source], tier: str | None
    ) -> dict[str, list[T]]:
        """By the recordings' names, of which several may share a table.

        Other people's kinds of file are left out, as is one in which `tier` names the user's own.
        """
        sharing: dict[Location, dict[str, Source]] = defaultdict(dict)
        for name, file in files.items():
            sharing[file][name] = sources[name]
        found: dict[str, list[T]] = {}
        for file, named in sharing.items():
            if not file.exists() or file.is_folder():
                continue
            with naming_labels(file):
                if not has_tiers(file):
                    found |= self._table(file, named)
                elif len(named) == 1 and (tier is None or _PERSON.match(tier)):
                    found |= self._tiers(file, *named)
        return found

    def _table(self, file: Location, named: dict[str, Source]) -> dict[str, list[T]]:
        text = decode(file.read_bytes())
        table = read_table(text, set(self.columns).issubset)
        if table is None:
            return {}
        check_whole(table, text)
        by_video: dict[str, list[T]] = {}
        # A row that was added in a spreadsheet may leave its video to the row above.
        video = next(filter(None, (row.cells.get("video") for row in table.rows)), "")
        for row in table.rows:
            own = by_video.setdefault(video := row.cells.get("video") or video, [])
            if (correction := self.from_row(row)) is not None:
                own.append(correction)
        videos = _videos_of(named, list(by_video), file)
        # A row that was pasted twice counts once.
        return {name: list(dict.fromkeys(by_video[video])) for name, video in videos.items()}

    def _tiers(self, file: Location, name: str) -> dict[str, list[T]]:
        people: dict[str, CuesByTier] = defaultdict(lambda: defaultdict(list))
        threshold = None
        for title, cues in read_tiers(file).items():
            if title.startswith("jegal ") and cues:  # it names the model and the threshold
                threshold = as_number(cues[0].text.rpartition("threshold")[2])
            elif match := _TIER.fullmatch(title):
                people[match[1]][match[2]] += cues
        whole = {person for person, tiers in people.items() if tiers.keys() >= set(self.kinds)}
        if not any(map(_PERSON.fullmatch, whole)):
            return {}
        # The user may have renamed a person's tiers, and may have added others.
        corrections: list[T] = []
        for who, tiers in people.items():
            if who in whole or _PERSON.fullmatch(who):
                corrections += self.from_tiers(who, _person_tiers(who, tiers), threshold)
        return {name: corrections}


def is_marked(row: Row) -> bool:
    return (row.get(CORRECTED) or "").casefold() in _YES


def as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def read_span(row: Row, start: str, end: str) -> tuple[float, float] | None:
    """None if both cells are empty."""
    first, last = row.seconds(start), row.seconds(end)
    if first is None and last is None:
        return None
    if first is None or last is None or not 0 <= first <= last:
        raise row.error(f"it needs a {start} of 0 or more, and an {end} that is no earlier")
    return first, last


def _person_tiers(person: str, tiers: CuesByTier) -> PersonTiers:
    """Only the kinds that jegal writes, since the user's own may have unaligned parts."""
    timed: PersonTiers = {kind: [] for kind in OWN_KINDS}
    for kind, words in timed.items():
        for text, start, end, _ in map(checked, without_copies(tiers.get(kind, []))):
            if start is None or end is None:
                raise JegalError(f"{text[:40]!r} on the tier {person} {kind} has lost its times")
            words.append(Word(text.strip(), start, end))
    return timed


def _videos_of(named: dict[str, Source], videos: list[str], file: Location) -> dict[str, str]:
    """Each recording's `video` in the table. A file may have been typed with another path."""
    found: dict[str, str] = {}
    for key in (_as_written, _stem):
        by_key: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for name in named.keys() - found.keys():
            by_key[key(named[name].name)][0].append(name)
        for video in set(videos) - set(found.values()):
            by_key[key(video)][1].append(video)
        for own, its in by_key.values():
            # Stretches of one video share its name.
            if len(its) == len({named[name].name for name in own}) == 1:
                found |= dict.fromkeys(own, its[0])
    if not found and len(named) == len(videos) == 1:
        ((name, source),) = named.items()
        if videos[0]:
            log.warning("%s was made for %s, and is used for %s.", file.name, *videos, source.name)
        return {name: videos[0]}
    if videos and not found:
        raise JegalError(f"its videos, such as {videos[0]!r}, are not among the recordings")
    if others := len(set(videos) - set(found.values())):
        log.info("%s also holds %d recordings that are not in this run.", file.name, others)
    return found


def _as_written(name: str) -> str:
    return as_text(printable(unicodedata.normalize("NFC", name)).strip()).removeprefix("'")


def _stem(name: str) -> str:
    return re.split(r"[/\\]", _as_written(name))[-1].rsplit(".", 1)[0]
