"""The threshold that agrees best with a user's own labels, and how well chance would do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jegal import calls
from jegal.errors import JegalError
from jegal.metrics.spotting import overlap
from jegal.spotting.results import SpottedWord, Spotting
from jegal.transcripts.labels import CANNOT_TELL, GESTURED, NOT_GESTURED, NOT_VISIBLE, GestureLabels
from jegal.transcripts.mentions import bare
from jegal.transcripts.word import Word

MIN_OVERLAP = 0.3  # intersection over union
_SAME_WORD_OVERLAP = 0.6  # from which a verdict belongs to a word
_FOLDS = 5
_SLACK_SECONDS = 0.5  # by which a gesture may miss its word
_SHUFFLES, _MAX_LUCKY_SHUFFLES = 200, 1  # so chance passes for skill once in a hundred times


class LabelAgreement(NamedTuple):
    """In percent."""

    precision: float
    recall: float
    f1: float


class Fit(NamedTuple):
    threshold: float
    labels: int  # how many were used
    fitted: LabelAgreement  # on the labels that chose the threshold, and so flattering
    held_out: LabelAgreement  # each fifth of them in turn, at the threshold that the rest chose
    # The same two, on average, with the scores shuffled among the words.
    fitted_chance: LabelAgreement
    held_out_chance: LabelAgreement
    beats_chance: bool  # whether the held-out F1 is above that of nearly every shuffle

    def applied_to(self, found: Spotting) -> Spotting:
        """`found` at this threshold, with the model believed. Unchanged unless `beats_chance`."""
        if not self.beats_chance:
            return found
        words = [replace(word, doubt=None) for word in found.words]
        return replace(found, words=words).with_verdicts(self.threshold)

    def document(self) -> dict[str, Any]:
        pairs = self._asdict().items()
        return {
            key: each._asdict() if isinstance(each, LabelAgreement) else each for key, each in pairs
        }


@calls.checked
def fit_threshold(labelled: Sequence[tuple[Spotting, GestureLabels | Sequence[Word]]]) -> Fit:
    """The threshold with the best F1, over recordings that each come with their labels.

    Labels from `read_labels` also bring the file's rests and rejected words, which count.
    """
    scores, comparison = _compare(labelled)
    if (matched := int((comparison.labels_of(scores) >= 0).sum())) < _FOLDS:
        raise JegalError(
            f"a threshold needs at least {_FOLDS} labels that overlap a visible word's gesture, "
            f"and there are {matched}"
        )
    threshold, figures = comparison.fit(scores)
    rng = np.random.default_rng(0)
    shuffled = np.array([comparison.fit(rng.permutation(scores))[1] for _ in range(_SHUFFLES)])
    fitted, held_out, *chance = (
        LabelAgreement(*each.round(1).tolist()) for each in (*figures, *shuffled.mean(axis=0))
    )
    beats_chance = int((shuffled[:, 1, 2] >= figures[1, 2]).sum()) <= _MAX_LUCKY_SHUFFLES
    count = len(comparison.label_times)
    return Fit(threshold, count, fitted, held_out, chance[0], chance[1], beats_chance)


@dataclass(frozen=True)
class _Comparison:
    """The words near a gesture, and the labels. Times run on from one recording to the next."""

    candidates: list[list[int]]  # for each word, the labels that it fits, the best first
    times: np.ndarray
    label_times: np.ndarray

    def labels_of(self, scores: np.ndarray) -> np.ndarray:
        """Each word's label, or -1. A label goes to one word only: the one that scores highest."""
        found, taken = np.full(len(scores), -1), set()
        for word in np.argsort(-scores, kind="stable").tolist():
            for label in self.candidates[word]:
                if label not in taken:
                    found[word] = label
                    taken.add(label)
                    break
        return found

    def fit(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The threshold, and [2, 3]: the agreement at it, and the cross-validated one."""
        labels, count = self.labels_of(scores), len(self.label_times)
        right = labels >= 0
        parts = np.array_split(np.sort(self.label_times), _FOLDS)
        borders = np.array([part[0] for part in parts[1:]])
        label_folds = borders.searchsorted(self.label_times, "right")
        # A word goes into the same fold as its label.
        folds = np.where(right, label_folds[labels], borders.searchsorted(self.times, "right"))
        unseen = [
            _best(scores[folds != fold], right[folds != fold], int((label_folds != fold).sum()))
            for fold in range(_FOLDS)
        ]
        threshold = _best(scores, right, count)
        accepted = scores >= threshold, scores >= np.array(unseen)[folds]
        return threshold, np.array([_agreement(right[each], count) for each in accepted])


def _compare(labelled: Sequence[tuple[Spotting, Sequence[Word]]]) -> tuple[np.ndarray, _Comparison]:
    scores, candidates, times, label_times = [], [], list[float](), list[float]()
    for spotting, given in labelled:
        others = given.others if isinstance(given, GestureLabels) else []
        labels = _looked_at(spotting, given)
        elapsed = 1 + max([0, *times, *label_times])
        for word, fitting in _labelled_words(spotting.words, labels, others):
            scores.append(word.score)
            candidates.append([len(label_times) + label for label in fitting])
            times.append(elapsed + word.start)
        label_times += [elapsed + label.start for label in labels]
    return np.array(scores, float), _Comparison(candidates, np.array(times), np.array(label_times))


def _looked_at(spotting: Spotting, labels: Sequence[Word]) -> list[Word]:
    """People may spot only a part of a recording."""
    if not spotting.words:
        return []
    looked = np.array([(word.start, word.end) for word in spotting.words])
    if not spotting.wanted:
        looked = np.array([[looked.min() - _SLACK_SECONDS, looked.max() + _SLACK_SECONDS]])
    return [x for x in labels if ((looked[:, 0] <= x.end) & (x.start <= looked[:, 1])).any()]


def _labelled_words(
    words: list[SpottedWord], labels: list[Word], others: list[Word]
) -> list[tuple[SpottedWord, list[int]]]:
    """The words that a threshold could accept and that the user has labelled, with their labels."""
    undecided = (CANNOT_TELL, NOT_VISIBLE)
    covering = [*labels, *(mark for mark in others if mark.text.casefold() not in undecided)]
    if not words or not covering:
        return []
    first = min(mark.start for mark in covering) - _SLACK_SECONDS
    last = max(mark.end for mark in covering) + _SLACK_SECONDS
    spans, fitting = _Spans(words), [list[tuple[float, int]]() for _ in words]
    for place, label in enumerate(labels):
        for index, share in spans.fitting(label).items():
            fitting[index].append((-share, place))
    verdicts = {spans.word_under(mark): mark.text.casefold() for mark in others}
    return [
        (word, [] if verdicts.get(n) == NOT_GESTURED else [x for _, x in sorted(fitting[n])])
        for n, word in enumerate(words)
        if word.score is not None and not word.resting and verdicts.get(n) not in undecided
        if first <= word.end and word.start <= last
    ]


class _Spans:
    """When each word is spoken, and when its best gesture is made."""

    def __init__(self, words: list[SpottedWord]) -> None:
        self._texts = np.array([bare(word.text).casefold() for word in words])
        self._spoken = np.array([(word.start, word.end) for word in words])
        self._gestures = np.array([word.match[:2] if word.match else (-2, -1) for word in words])

    def word_under(self, mark: Word) -> int | None:
        shares = overlap(self._spoken, np.array([mark[1:]]))
        return int(shares.argmax()) if shares.max() >= _SAME_WORD_OVERLAP else None

    def fitting(self, label: Word) -> dict[int, float]:
        """How well it fits each word that it may belong to.

        Some people mark the word that is gestured, and then no neighbour can stand in for it.
        Others mark the movement, or only its stroke, which any word with that gesture fits.
        """
        text, span = bare(label.text).casefold(), np.array([label[1:]])
        if text == GESTURED and (index := self.word_under(label)) is not None:
            return {index: 1}
        inside = (self._gestures[:, 0] <= label.start) & (label.end <= self._gestures[:, 1])
        shares = np.maximum(overlap(self._gestures, span), MIN_OVERLAP * inside)
        named = np.maximum(shares, overlap(self._spoken, span)) * (self._texts == text)
        if named.max() >= MIN_OVERLAP:
            return {int(named.argmax()): 1}
        return {n: shares[n] for n in np.flatnonzero(shares >= MIN_OVERLAP).tolist()}


def _best(scores: np.ndarray, right: np.ndarray, labels: int) -> float:
    """Halfway between the last score to accept and the first to refuse."""
    levels, level = np.unique(-scores, return_inverse=True)
    if not len(levels):
        return np.inf
    f1 = np.bincount(level, right).cumsum() / (np.bincount(level).cumsum() + labels)
    return round(0 - float(levels[f1.argmax() :][:2].mean()), 3)  # never -0


def _agreement(right: np.ndarray, labels: int) -> np.ndarray:
    shares = 1 / max(len(right), 1), 1 / labels, 2 / (len(right) + labels)
    return 100 * int(right.sum()) * np.array(shares)
