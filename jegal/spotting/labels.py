"""The threshold that agrees best with a user's own labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jegal import calls
from jegal.errors import JegalError
from jegal.metrics.spotting import overlap
from jegal.spotting.results import GESTURED, SpottedWord, Spotting
from jegal.transcripts.mentions import bare
from jegal.transcripts.word import Word

MIN_OVERLAP = 0.3  # intersection over union
_FOLDS = 5
_SLACK_SECONDS = 0.5  # by which a gesture may miss its word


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


@calls.checked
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
