"""AVS-Spot: is a gestured word found where it is spoken?"""

from collections.abc import Iterator

import numpy as np

from jegal.evaluation.benchmarks.evidence import Case, Evidence, Findings, count_words, score_of
from jegal.evaluation.benchmarks.lists import ListedRow
from jegal.evaluation.scores import Score, ScoreTable
from jegal.metrics.spotting import near_words, spotted, word_probabilities
from jegal.transcripts.word import word_spans

_SPLITS = {
    "stress_label": ("spotting_{}", "{} words"),
    "lighting": ("spotting_lighting_{}", "{} lighting"),
    "speaker_pose": ("spotting_pose_{}", "{} pose"),
}
_BLIND = "Blind: a guess from the word's place in the sentence."
_RULES = (
    "The word's best frame must lie within 9 frames of where it is spoken. As released, it needs "
    "a probability of 0.5 in a softmax over the words; by the paper's text, a cosine of 0.5."
)


def score_spotting(evidence: Evidence) -> Findings:
    rows, listed = evidence.rows, len(evidence.listed.rows)
    whole: list[Score] = []
    splits: list[Score] = []
    for modality in evidence.modalities:
        by_probability, by_cosine = np.stack(
            [_outcomes(evidence, row, modality) for row in rows], axis=2
        )
        whole += [
            score_of("spotting", "Spotting, as released", modality, rows, listed, by_probability),
            score_of("spotting_cosine", "Spotting, by cosine", modality, rows, listed, by_cosine),
        ]
        splits += _split_scores(evidence, modality, by_probability)
        if modality == "both":
            words = count_words([row.words[row.target].text for row in rows], *by_probability[:2])
    tables = [
        ScoreTable("Spotting (Table 3)", f"{_RULES} {_BLIND}", whole),
        ScoreTable(
            "Spotting by stress (Table 5), lighting and pose", _gains(splits) + _BLIND, splits
        ),
    ]
    return Findings(tables, [_case(evidence, row) for row in rows], words)


def _outcomes(evidence: Evidence, row: ListedRow, modality: str) -> np.ndarray:
    """[2, 4]: by probability and by cosine; the model's hit, then each control's."""
    words, videos = evidence.words(row)[modality], evidence.videos(row.clip)
    span = word_spans(row.words)[[row.target]]
    (near,) = near_words(span, len(videos[0]))
    guess = near[int((row.target + 0.5) / len(row.words) * len(near))]
    probabilities = [word_probabilities(frames, words)[[row.target]] for frames in videos]
    cosines = [words[[row.target]] @ frames.T for frames in videos]
    return np.array(
        [
            [*(spotted(each, span)[0] for each in rule), near.mean(), guess]
            for rule in (probabilities, cosines)
        ]
    )


def _split_scores(evidence: Evidence, modality: str, outcomes: np.ndarray) -> Iterator[Score]:
    for column, (task, title) in _SPLITS.items():
        labels = np.array([row.labels[column] for row in evidence.rows])
        for label in filter(None, np.unique(labels).tolist()):
            rows = [row for row in evidence.rows if row.labels[column] == label]
            listed = sum(row.labels[column] == label for row in evidence.listed.rows)
            names = task.format(label), title.format(label.replace("_", "-")).capitalize()
            yield score_of(*names, modality, rows, listed, outcomes[:, labels == label])


def _gains(splits: list[Score]) -> str:
    """Table 5's last column."""
    plain = {s.modality: s.value for s in splits if s.task == "spotting_unstressed"}
    gains = [
        f"{s.modality} {s.value / plain[s.modality] - 1:+z.0%}"
        for s in splits
        if s.task == "spotting_stressed" and plain.get(s.modality)
    ]
    return f"Stressed words, relative to the rest: {', '.join(gains)}. " if gains else ""


def _case(evidence: Evidence, row: ListedRow) -> Case:
    probabilities = word_probabilities(
        evidence.embedded[row.clip].frames, evidence.words(row)["both"]
    )
    near = near_words(word_spans(row.words), probabilities.shape[1])[row.target]
    inside, outside = (probabilities[row.target, part].max(initial=0) for part in (near, ~near))
    remark = (
        f"“{row.words[row.target].text}” reaches a probability of {inside:.2f} near where it is "
        f"spoken, and {outside:.2f} elsewhere."
    )
    return Case(row, inside - outside, remark, probabilities)
