"""GRW: when is a word's gesture, and is there one? Both by the rule of `jegal spot`."""

from functools import partial

import numpy as np

from jegal.evaluation.benchmarks.evidence import Case, Evidence, Findings, count_words, score_of
from jegal.evaluation.benchmarks.lists import ListedRow
from jegal.evaluation.scores import ScoreTable
from jegal.metrics.ranking import roc_area_terms
from jegal.metrics.spotting import overlap
from jegal.spotting.strokes import Strokes, find_strokes
from jegal.transcripts.word import word_spans

_FLAT_SCORE = 0.01  # below it there is no peak, and so no gesture to draw boundaries around
_ENOUGH_OVERLAP = 0.5


def score_boundaries(evidence: Evidence) -> Findings:
    rows, listed = evidence.rows, len(evidence.listed.rows)
    truth = np.array([row.gesture for row in rows])
    spoken = np.concatenate([word_spans(row.words) for row in rows])
    lengths = np.array([len(evidence.embedded[row.clip].frames) for row in rows])
    usual = np.median(truth - spoken, axis=0).round().astype(int)
    blind = overlap((spoken + usual).clip(0, lengths[:, None]), truth)
    placed = list(map(_placed_anywhere, truth, lengths))
    scores, cases = [], []
    for modality, found in _strokes(evidence).items():
        spans = [np.stack([each.first, each.stop], axis=1) for each in found]
        own, swapped = (
            overlap(span, truth) * (each.score >= _FLAT_SCORE)
            for span, each in zip(spans, found, strict=True)
        )
        means = [own, swapped, np.array([each.mean() for each in placed]), blind]
        hits = [each >= _ENOUGH_OVERLAP for each in means]
        hits[2] = np.array([(each >= _ENOUGH_OVERLAP).mean() for each in placed])
        scores += [
            score_of("boundary_iou", "Mean overlap (IoU)", modality, rows, listed, means),
            score_of("boundary_hit", "IoU of at least 0.5", modality, rows, listed, hits),
        ]
        if modality == "both":
            cases = list(map(_boundary_case, rows, own, spans[0]))
    note = (
        "Chance: a span of the true length, put anywhere. Blind: the spoken word, from "
        f"{-usual[0]} frames before to {usual[1]} after, which are these rows' medians."
    )
    return Findings([ScoreTable("Gesture boundaries", note, scores)], cases)


def _placed_anywhere(truth: np.ndarray, frames: int) -> np.ndarray:
    """The true span's overlap with itself, at each place in the clip."""
    length = truth[1] - truth[0]
    starts = np.arange(max(frames - length, 0) + 1)
    return overlap(starts[:, None] + [0, length], truth[None])


def _boundary_case(row: ListedRow, iou: float, span: np.ndarray) -> Case:
    first, stop = row.gesture or (0, 0)
    remark = f"IoU {iou:.2f}: frames {span[0]} to {span[1] - 1}; truly {first} to {stop - 1}."
    return Case(row, iou, remark)


def score_gestured(evidence: Evidence) -> Findings:
    rows, listed = evidence.rows, len(evidence.listed.rows)
    truth, words = np.array([row.gestured for row in rows]), [row.labels["word"] for row in rows]
    index = np.unique(words, return_inverse=True)[1]
    others = np.bincount(index)[index] - 1
    usual = (np.bincount(index, truth)[index] - truth + 0.5) / (others + 1)
    commoner = np.full(len(rows), max(truth.mean(), 1 - truth.mean()))
    blind = np.where(usual == 0.5, 0.5, (usual > 0.5) == truth)
    scores = []
    for modality, (own, swapped) in _strokes(evidence).items():
        if truth.any() and not truth.all():
            guesses = own.score, swapped.score, np.zeros(len(rows)), usual
            areas = [roc_area_terms(each, truth) for each in guesses]
            scores.append(score_of("gestured_auc", "Area under ROC", modality, rows, listed, areas))
        verdicts = [each.reach(evidence.threshold) for each in (own, swapped)]
        right = [*(each == truth for each in verdicts), commoner, blind]
        scores.append(score_of("gestured_accuracy", "Accuracy", modality, rows, listed, right))
        if modality == "both":
            cases = list(map(partial(_gestured_case, evidence.threshold), rows, own.score))
            counts = count_words(words, *verdicts)
    note = (
        f"Accuracy is at the model's threshold of {evidence.threshold:g}; its chance is the "
        "commoner answer. Blind: how often the same word is gestured in the other rows."
    )
    return Findings([ScoreTable("Gestured words against the rest", note, scores)], cases, counts)


def _gestured_case(threshold: float, row: ListedRow, score: float) -> Case:
    merit = (score - threshold) * (1 if row.gestured else -1)
    return Case(row, merit, f"Score {score:.1f}; it is {'' if row.gestured else 'not '}gestured.")


def _strokes(evidence: Evidence) -> dict[str, list[Strokes]]:
    """By modality: each row's word in its own video, and in the swapped one."""
    modalities, own, swapped = evidence.modalities, list[Strokes](), list[Strokes]()
    for row in evidence.rows:
        words = np.concatenate([evidence.words(row)[modality] for modality in modalities])
        spans = word_spans(row.words).repeat(len(words), axis=0)
        shown = evidence.videos(row.clip), evidence.movements(row.clip)
        for found, video, movement in zip((own, swapped), *shown, strict=True):
            found.append(find_strokes(video, words, spans, evidence.reference, movement))
    joined = [[np.array(part) for part in zip(*video, strict=True)] for video in (own, swapped)]
    return {
        modality: [Strokes(*(part[:, column] for part in video)) for video in joined]
        for column, modality in enumerate(modalities)
    }
