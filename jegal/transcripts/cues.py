"""What every transcript format is read into."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import NamedTuple

from jegal.errors import JegalError
from jegal.media.clock import MAX_SECONDS
from jegal.transcripts.text import is_spoken, is_unspaced, split_words
from jegal.transcripts.tiers import printable
from jegal.transcripts.word import Word

# How long an untimed word at either end is taken to be, at most.
_EDGE_WORD_SECONDS = 0.5


class Cue(NamedTuple):
    """A stretch of text, with its times in seconds where they are known."""

    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None


CuesByTier = dict[str, list[Cue]]


class NotATranscriptError(JegalError):
    """The file is sound, but holds something other than speech, such as a tracker's table."""


@dataclass(frozen=True)
class Transcript:
    """`words` is None when the file has no word times. `cues` always holds the whole text."""

    words: list[Word] | None
    cues: list[Cue]
    language: str | None = None
    has_tiers: bool = False  # or speakers, which `tier` chooses among in the same way
    doubt: str | None = None  # why the file is probably no transcript, although it could be read

    @classmethod
    def of_words(cls, entries: Sequence[Cue], language: str | None = None) -> "Transcript":
        """From one entry a word, of which any may lack times."""
        spoken = _spoken(entries)
        if spoken and all(entry.start is None for entry in spoken):
            whole = Cue(" ".join(entry.text for entry in spoken))
            return cls(None, [whole], language, _has_speakers(entries))
        words = timed_words(entries)
        return cls(words, [Cue(*word) for word in words], language, _has_speakers(entries))

    @classmethod
    def of_cues(cls, entries: Sequence[Cue], language: str | None = None) -> "Transcript":
        """From lines or sentences, which must be aligned to the audio."""
        cues = _spoken(entries)
        if all(cue.start is not None for cue in cues):
            cues.sort(key=lambda cue: cue.start or 0.0)
        return cls(None, cues, language, _has_speakers(entries))


def named_tiers(tiers: Iterable[tuple[str, list[Cue]]]) -> CuesByTier:
    """Tiers may share a name. The second then gets a `+` after it."""
    named: CuesByTier = {}
    for name, cues in tiers:
        while name in named:
            name += "+"
        named[name] = cues
    return named


def are_words(entries: Sequence[Cue]) -> bool:
    """Whether nearly every entry is one word, timed as tightly as a word is."""
    spoken = _spoken(entries)
    lengths = [e.end - e.start for e in spoken if e.start is not None and e.end is not None]
    single = sum(_is_one_word(entry.text) for entry in spoken)
    return bool(lengths) and single >= 0.8 * len(spoken) and median(lengths) <= 1.5


def timed_words(entries: Sequence[Cue], start: float = 0.0, end: float = math.inf) -> list[Word]:
    """Words in order of time, without lone punctuation.

    An untimed word gets times between its neighbours, or between one neighbour and `start` or
    `end`. An entry of several words shares its time among them.
    """
    runs = [list(run) for _, run in groupby(_spoken(entries), key=_is_timed)]
    words: list[Word] = []
    for index, run in enumerate(runs):
        if _is_timed(run[0]):
            for text, first, last, _ in run:
                assert first is not None and last is not None
                words += _share(_tokens(text), first, last)
            continue
        tokens = [token for entry in run for token in _tokens(entry.text)]
        room = _EDGE_WORD_SECONDS * len(tokens)
        after = run[-1].end
        if after is None and index + 1 < len(runs):
            after = runs[index + 1][0].start
        if run[0].start is not None:
            first = run[0].start
        elif words:
            first = words[-1].end
        else:
            first = start if after is None else min(after, max(start, after - room))
        last = max(first, min(end, first + room)) if after is None else after
        words += _share(tokens, min(first, last), last)
    return sorted(words, key=lambda word: word.start)


def _share(tokens: list[str], start: float, end: float) -> list[Word]:
    """Divide a stretch among `tokens` by their lengths."""
    per_letter = (end - start) / sum(map(len, tokens))
    words = []
    for token in tokens[:-1]:
        words.append(Word(token, start, min(end, start + per_letter * len(token))))
        start = words[-1].end
    return [*words, Word(tokens[-1], start, end)]


def without_copies(entries: Iterable[Cue]) -> list[Cue]:
    """A row that was pasted twice counts once. Entries that take no time may well be repeats."""
    kept: dict[object, Cue] = {}
    for place, entry in enumerate(entries):
        lasts = entry.start is not None and entry.end is not None and entry.start < entry.end
        kept.setdefault(entry if lasts else place, entry)
    return list(kept.values())


def _spoken(entries: Iterable[Cue]) -> list[Cue]:
    tidied = (entry._replace(text=_tidy(entry.text)) for entry in entries)
    return without_copies(checked(entry) for entry in tidied if is_spoken(entry.text))


def _tidy(text: str) -> str:
    return " ".join(printable(unicodedata.normalize("NFC", text)).split())


def checked(cue: Cue) -> Cue:
    text, start, end, _ = cue
    times = {"starts": start, "ends": end}
    known = [time for time in times.values() if time is not None]
    if not all(abs(time) < MAX_SECONDS for time in known) or known != sorted(known):
        said = (f"{edge} at {time:g} s" for edge, time in times.items() if time is not None)
        raise JegalError(f"{text[:40]!r} {' and '.join(said)}")
    return cue


def _has_speakers(entries: Iterable[Cue]) -> bool:
    return any(entry.speaker for entry in entries)


def _is_timed(entry: Cue) -> bool:
    return entry.start is not None and entry.end is not None


def _tokens(text: str) -> list[str]:
    return [token for token in text.split() if is_spoken(token)]


def _is_one_word(text: str) -> bool:
    return len(_tokens(text)) == 1 and (not is_unspaced(text) or len(split_words(text)) <= 4)
