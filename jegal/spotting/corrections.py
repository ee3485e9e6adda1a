"""A file of `jegal spot` that a person has corrected. Its verdicts and edges stand."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from jegal.annotation.review.returned import (
    CORRECTED,
    SAME_SECONDS,
    PersonTiers,
    Reader,
    as_number,
    is_marked,
    read_span,
)
from jegal.spotting.results import Match, SpottedWord, Spotting
from jegal.tables import Row
from jegal.transcripts.labels import (
    CANNOT_TELL,
    GESTURED,
    NOT_GESTURED,
    NOT_VISIBLE,
    GestureLabels,
    as_verdict,
)
from jegal.transcripts.mentions import bare
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

_SAME_SCORE = 0.05  # scores differ a little between machines
_REACH_SECONDS = 15  # between the starts of a word and its gesture, at most


class CorrectedWord(NamedTuple):
    """A word as the file has it."""

    text: str
    start: float
    end: float
    verdict: str
    gesture: tuple[float, float] | None
    is_marked: bool
    stroke: float | None = None
    score: float | None = None
    threshold: float | None = None  # at which the model gave the file's verdicts
    is_from_tiers: bool = False


A = TypeVar("A", Word, CorrectedWord)
B = TypeVar("B", Word, SpottedWord)


def as_labels(corrections: Sequence[CorrectedWord]) -> GestureLabels:
    marks = [Word(each.verdict, each.start, each.end) for each in corrections]
    gestured = [mark for mark in marks if mark.text == GESTURED]
    return GestureLabels(gestured, (mark for mark in marks if mark.text != GESTURED))


def with_corrections(
    found: Spotting, corrections: Sequence[CorrectedWord], result: Spotting
) -> Spotting:
    """`result`, which is `found` at any fitted threshold, under the file's verdicts and edges.

    A word counts as corrected if the file marks it so, or if the model says otherwise: in
    `result`, or at the threshold that the person saw.
    """
    words, pairs = list(result.words), _paired(corrections, found.words, _word_distance)
    for place, index in pairs.items():
        given = corrections[place]
        seen_at = found.threshold if given.threshold is None else given.threshold
        words[index] = _corrected(words[index], found.words[index].at(seen_at), given)
    if corrections and not pairs and not found.wanted:
        log.warning("The corrections of %s hold none of its words.", found.source.name)
    elif lost := [each for n, each in enumerate(corrections) if each.is_marked and n not in pairs]:
        message = "%d corrected words of %s are not in this run. The first is %r, at %g s."
        log.warning(message, len(lost), found.source.name, lost[0].text, lost[0].start)
    return replace(result, words=words)


def _corrected(word: SpottedWord, seen: SpottedWord, given: CorrectedWord) -> SpottedWord:
    verdict = given.verdict
    if not given.is_marked:
        if given.is_from_tiers:
            verdict = _verdict_of_tiers(seen, given)
        is_models = verdict == seen.verdict or (verdict == CANNOT_TELL and seen.doubt)
        if verdict in (CANNOT_TELL, NOT_VISIBLE) and (is_models or not _is_same_model(word, given)):
            return word  # jegal wrote this verdict, so it is not a correction
    match = _placed(word.match, given) if verdict == GESTURED else word.match
    if not given.is_marked and match is word.match and verdict == seen.verdict == word.verdict:
        return word
    return replace(word, verdict=verdict, match=match, reason=None, corrected=True)


def _verdict_of_tiers(word: SpottedWord, given: CorrectedWord) -> str:
    """A person may draw or delete a gesture, and leave the word's verdict as jegal wrote it."""
    if not _is_same_model(word, given):  # what jegal wrote is not known
        return given.verdict
    if given.gesture and not (word.match and _are_same(given.gesture, word.match[:2])):
        return GESTURED
    was_gestured = given.threshold is not None and word.verdict == given.verdict == GESTURED
    return NOT_GESTURED if was_gestured and not given.gesture else given.verdict


def _is_same_model(word: SpottedWord, given: CorrectedWord) -> bool:
    if word.score is None or given.score is None:
        return word.score is None and given.score is None
    return abs(word.score - given.score) <= _SAME_SCORE


def _are_same(times: Sequence[float], others: Sequence[float]) -> bool:
    return all(abs(one - other) < SAME_SECONDS for one, other in zip(times, others, strict=True))


def _placed(match: Match | None, given: CorrectedWord) -> Match:
    """`match` itself if the person left it alone. With no edges at all, the word's are used."""
    start, end = given.gesture or (match[:2] if match else (given.start, given.end))
    stroke = given.stroke
    if stroke is None:
        stroke = match.stroke if match else round((start + end) / 2, 3)
    times = start, end, min(max(stroke, start), end)
    if match is None:
        return Match(*times, np.full(1, np.nan), None)
    if _are_same(times, match[:3]):
        return match
    return match._replace(start=start, end=end, stroke=times[2])


def _paired(
    ones: Sequence[A], others: Sequence[B], distance: Callable[[A, B], float | None]
) -> dict[int, int]:
    """Indexes, one to one and the nearest first. Those with no `distance` are never paired."""
    order = sorted(range(len(others)), key=lambda index: others[index].start)
    starts = [others[index].start for index in order]
    candidates = []
    for place, one in enumerate(ones):
        first, stop = (bisect_left(starts, one.start + side * _REACH_SECONDS) for side in (-1, 1))
        near = ((distance(one, others[index]), place, index) for index in order[first:stop])
        candidates += [(far, place, index) for far, place, index in near if far is not None]
    pairs, taken = {}, set()
    for _, place, index in sorted(candidates):
        if place not in pairs and index not in taken:
            pairs[place] = index
            taken.add(index)
    return pairs


def _gap(one: Word | CorrectedWord, other: Word | SpottedWord) -> float:
    """Negative if they overlap."""
    return max(one.start, other.start) - min(one.end, other.end)


def _is_same_text(one: str, other: str) -> bool:
    return bare(one).casefold() == bare(other).casefold()


def _time_distance(one: Word | CorrectedWord, other: Word | SpottedWord) -> float | None:
    apart = abs(one.start - other.start) + abs(one.end - other.end)
    return apart if apart < 2 * SAME_SECONDS or _gap(one, other) < 0 else None


def _word_distance(given: CorrectedWord, word: SpottedWord) -> float | None:
    """A spreadsheet may change a word's text, as it does 1/2, and a person may move its edges."""
    apart = _time_distance(given, word)
    if apart is None or _is_same_text(given.text, word.text):
        return apart
    return apart + SAME_SECONDS if apart < 2 * SAME_SECONDS else None


def _from_row(row: Row) -> CorrectedWord:
    span = read_span(row, "start", "end")
    if span is None:
        raise row.error("it needs a start and an end")
    verdict = as_verdict(row.cells.get("verdict", ""), f"row {row.line}")
    return CorrectedWord(
        row.cells.get("text", ""), *span, verdict, read_span(row, "gesture_start", "gesture_end"),
        is_marked(row), row.seconds("stroke"), row.number("score"), row.number("threshold"),
    )  # fmt: skip


def _from_tiers(person: str, tiers: PersonTiers, threshold: float | None) -> list[CorrectedWord]:
    verdicts = [
        Word(as_verdict(text, f"{person} verdicts, at {start:g} s"), start, end)
        for text, start, end in tiers["verdicts"]
    ]
    spoken, scores, marks = (
        {n: tiers[kind][m] for n, m in _paired(verdicts, tiers[kind], _time_distance).items()}
        for kind in ("words", "scores", CORRECTED)
    )
    words = [
        CorrectedWord(
            *spoken.get(n, verdict._replace(text="")), verdict.text, None, n in marks,
            score=as_number(scores[n].text) if n in scores else None, threshold=threshold,
            is_from_tiers=True,
        )
        for n, verdict in enumerate(verdicts)
    ]  # fmt: skip
    for place, index in _paired(words, tiers["gestures"], _gesture_distance).items():
        words[place] = words[place]._replace(gesture=tiers["gestures"][index][1:])
    return words


def _gesture_distance(word: CorrectedWord, gesture: Word) -> float | None:
    """A gesture's text is its word. One with another text goes to the word most under it."""
    gap, is_gestured = _gap(word, gesture), word.verdict == GESTURED
    if gap < (_REACH_SECONDS if is_gestured else 1) and _is_same_text(word.text, gesture.text):
        return gap + (0 if is_gestured else 2)
    return gap + (2 if is_gestured else 3) * _REACH_SECONDS if gap < 0 else None


read_corrections = Reader(
    ("text", "start", "end", "verdict"), ("words", "verdicts"), _from_row, _from_tiers
).read
