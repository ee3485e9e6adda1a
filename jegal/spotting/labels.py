"""A user's own labels of gestures, and the threshold that agrees with them best."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jegal.encoding import decode
from jegal.errors import JegalError
from jegal.metrics.spotting import overlap
from jegal.spotting.results import GESTURED, NOT_GESTURED, NOT_VISIBLE, SpottedWord, Spotting
from jegal.storage import Location
from jegal.tables import read_table
from jegal.transcripts.cues import Cue, Tiers, checked
from jegal.transcripts.formats.eaf import elan_tiers
from jegal.transcripts.formats.praat import textgrid_tiers
from jegal.transcripts.formats.table import find_columns, read_cue
from jegal.transcripts.mentions import bare
from jegal.transcripts.vocabulary import are_codes, is_rest
from jegal.transcripts.word import Word

log = logging.getLogger(__name__)

MIN_OVERLAP = 0.3  # intersection over union
_FOLDS = 5
_SLACK_SECONDS = 0.5  # by which a gesture may miss its word
_VALUE_COLUMNS = ("label", "gesture", "phase", "value", "annotation", "type", "class", "category")
_VALUE_TITLE = re.compile(r"(?:label|phase|type|class|category)$")


class Agreement(NamedTuple):
    """In percent."""

    precision: float
    recall: float
    f1: float


class Fit(NamedTuple):
    threshold: float
    labels: int  # how many were used
    fitted: Agreement  # on the labels that chose the threshold, and so flattering
    held_out: Agreement  # each fifth of them in turn, at the threshold that the rest chose


def read_labels(
    file: str | Path | Location,
    tier: str | None = None,
    values: str | Collection[str] | None = None,
) -> list[Word]:
    """The gestures marked on a tier of an ELAN file or TextGrid, or in the rows of a table.

    Labels such as "rest" and "NoGesture" are left out. With `values`, exactly those labels count.
    """
    location = file if isinstance(file, Location) else Location.of(file)
    try:
        with location.local_copy() as path:
            marked, are_words = _read(path, tier)
    except OSError as error:
        raise JegalError(f"cannot read the labels {location}: {error.strerror}") from error
    except JegalError as error:
        raise JegalError(f"cannot read the labels {location.name}: {error}") from error
    if values:
        wanted = {v.strip().casefold() for v in ([values] if isinstance(values, str) else values)}
        labels = [label for label in marked if label.text.casefold() in wanted]
        if labels and (absent := wanted - {label.text.casefold() for label in labels}):
            log.warning("%s has no label %s.", location.name, _listed(sorted(absent)))
    else:
        labels = marked if are_words else _without_rests(marked, location.name)
    if not labels:
        present = f": its labels are {_listed(label.text for label in marked)}" if marked else ""
        raise JegalError(f"{location.name} labels no gesture{present}")
    return sorted(labels, key=lambda label: label.start)


def _without_rests(labels: list[Word], name: str) -> list[Word]:
    texts = {label.text for label in labels}
    others = [label.text for label in labels if not is_rest(label.text)]
    among_words = len(set(others)) > 2 and not are_codes(others)
    rests = {text for text in texts if is_rest(text, among_words)}
    if rests - {NOT_GESTURED, NOT_VISIBLE}:
        log.info("In %s, these labels are not gestures: %s.", name, _listed(sorted(rests)))
    return [label for label in labels if label.text not in rests]


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(repr, list(dict.fromkeys(texts))[:12]))


def fit_threshold(labelled: Sequence[tuple[Spotting, Sequence[Word]]]) -> Fit:
    """The threshold with the best F1, over recordings that each come with their labels."""
    scores, right, times, label_times, elapsed = [], [], [], [], 0.0
    for spotting, labels in labelled:
        words, labels = _compared(spotting, labels)
        scores += [word.score for word in words]
        matches = _matches(words, labels)
        right += [label is not None for label in matches]
        # A word goes into the same fold as its label.
        times += [
            elapsed + (label or word).start for word, label in zip(words, matches, strict=True)
        ]
        label_times += [elapsed + label.start for label in labels]
        elapsed = 1 + max([elapsed, *times, *label_times])
    if sum(right) < _FOLDS:
        raise JegalError(
            f"a threshold needs at least {_FOLDS} labels that overlap a visible word's gesture, "
            f"and there are {sum(right)}"
        )
    score, hit, count = np.array(scores), np.array(right), len(label_times)
    borders = np.array([part[0] for part in np.array_split(np.sort(label_times), _FOLDS)[1:]])
    folds, label_folds = (borders.searchsorted(each, "right") for each in (times, label_times))
    unseen = [
        _best(score[folds != fold], hit[folds != fold], int((label_folds != fold).sum()))
        for fold in range(_FOLDS)
    ]
    threshold = _best(score, hit, count)
    return Fit(
        threshold,
        count,
        _agreement(hit[score >= threshold], count),
        _agreement(hit[score >= np.array(unseen)[folds]], count),
    )


def _compared(spotting: Spotting, labels: Sequence[Word]) -> tuple[list[SpottedWord], list[Word]]:
    """Only the time that both cover, as people label a part of a recording, and spot a part."""
    if not labels or not spotting.words:
        return [], []
    first = min(label.start for label in labels) - _SLACK_SECONDS
    last = max(label.end for label in labels) + _SLACK_SECONDS
    words = [
        word for word in spotting.words if word.match and first <= word.end and word.start <= last
    ]
    looked = np.array([(word.start, word.end) for word in spotting.words])
    if not spotting.wanted:
        looked = np.array([[looked.min() - _SLACK_SECONDS, looked.max() + _SLACK_SECONDS]])
    return words, [x for x in labels if ((looked[:, 0] <= x.end) & (x.start <= looked[:, 1])).any()]


def _matches(words: list[SpottedWord], labels: list[Word]) -> list[Word | None]:
    """Each word's label. A label goes to one word only: the one that scores highest."""
    found: list[Word | None] = [None] * len(words)
    spans, free = np.array([x[1:] for x in labels]).reshape(-1, 2), np.ones(len(labels), bool)
    for index in sorted(range(len(words)), key=lambda index: -(words[index].score or 0)):
        word = words[index]
        assert word.match is not None
        first, last = min(word.start, word.match.start), max(word.end, word.match.end)
        near = np.flatnonzero(free & (spans[:, 0] <= last) & (first <= spans[:, 1]))
        overlaps = [_fits(word, labels[place]) for place in near]
        if max(overlaps, default=0) >= MIN_OVERLAP:
            best = near[np.argmax(overlaps)]
            found[index], free[best] = labels[best], False
    return found


def _fits(word: SpottedWord, label: Word) -> float:
    """Some people mark the movement, and others mark the word that is gestured."""
    assert word.match is not None
    named = bare(label.text).casefold() in (bare(word.text).casefold(), GESTURED)
    spans = [(word.match.start, word.match.end), *([(word.start, word.end)] if named else [])]
    return float(overlap(np.array(spans), np.array([label[1:]])).max())


def _best(scores: np.ndarray, right: np.ndarray, labels: int) -> float:
    """Halfway between the last score to accept and the first to refuse."""
    levels, level = np.unique(-scores, return_inverse=True)
    if not len(levels):
        return np.inf
    f1 = np.bincount(level, right).cumsum() / (np.bincount(level).cumsum() + labels)
    return round(-float(levels[f1.argmax() :][:2].mean()), 3)


def _agreement(right: np.ndarray, labels: int) -> Agreement:
    shares = 1 / max(len(right), 1), 1 / labels, 2 / (len(right) + labels)
    return Agreement(*(round(100 * int(right.sum()) * share, 1) for share in shares))


def _read(path: Path, tier: str | None) -> tuple[list[Word], bool]:
    """The labels, and whether their texts are the words that were gestured."""
    are_words = False
    if path.suffix.lower() == ".eaf":
        tiers = elan_tiers(path)
    elif path.suffix.lower() == ".textgrid":  # here, an interval without text is a gap
        tiers = textgrid_tiers(path.read_bytes())
        tiers = {name: [cue for cue in cues if cue.text.strip()] for name, cues in tiers.items()}
    else:
        tiers, are_words = _table_tiers(decode(path.read_bytes()))
        tier = None if tiers.keys() == {""} else tier
    used = [name for name, cues in tiers.items() if cues]
    if not used:
        return [], False
    if tier is None and len(used) == 1:
        (tier,) = used
    if tier not in tiers:
        raise JegalError(f"name the gestures' tier with --label-tier: {', '.join(map(repr, used))}")
    return _timed(tiers[tier]), are_words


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


def _table_tiers(text: str) -> tuple[Tiers, bool]:
    """A table without a `tier` column has one tier, with no name."""
    table = read_table(text, lambda keys: None not in find_columns(keys)[1:])
    if table is None:
        raise JegalError(
            "it must be an .eaf, a .TextGrid, or a table with start and end in seconds"
        )
    if len({row.get("video") for row in table.rows}) > 1:
        raise JegalError("it labels several videos: give each its own file")
    tiers: Tiers = {}
    columns = [name or "" for name in find_columns(list(table.titles))]
    if "verdict" not in table.titles:
        fallback = columns[0] or next(filter(_VALUE_TITLE.search, table.titles), "")
        columns[0] = next((name for name in _VALUE_COLUMNS if name in table.titles), fallback)
    for row in table.rows:
        cue = read_cue(row, *columns)
        if cue.start is None or cue.end is None:
            raise row.error("it needs a start and an end")
        verdict = (row.get("verdict") or "").lower() if "verdict" in table.titles else GESTURED
        if verdict not in (GESTURED, NOT_GESTURED, NOT_VISIBLE):
            raise row.error(f"the verdict {verdict!r} is not {GESTURED!r} or {NOT_GESTURED!r}")
        if verdict == GESTURED:
            tiers.setdefault(row.get("tier") or "", []).append(cue)
    return tiers, "verdict" in table.titles or columns[0] == "word"
