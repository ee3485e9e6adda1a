"""AVS-Ret and AVS-Asd: does a clip's speech pick out its own gestures?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from jegal.evaluation.benchmarks.evidence import Case, Evidence, Findings, score_of
from jegal.evaluation.benchmarks.lists import ListedClip, ListedRow
from jegal.evaluation.scores import Score, ScoreTable
from jegal.metrics import ranking
from jegal.metrics.ranking import RANKS, SPEAKER_CHOICES

_DIRECTIONS = {"retrieval": "Speech to gesture", "gesture_retrieval": "Gesture to speech"}
_MATCHED_RANKS = (1, 5, 10)  # about 30 clips of AVS-Ret share each length
_BLIND = "Blind: ranking by duration alone."


def score_retrieval(evidence: Evidence) -> Findings:
    rows, listed = evidence.rows, evidence.listed.rows
    whole: list[Score] = []
    matched: list[Score] = []
    for modality in evidence.modalities:
        forward = _similarities(evidence, [row.clip for row in rows], modality)
        if modality == "both":
            cases = _cases(rows, forward[0])
        for (task, title), matrices in zip(
            _DIRECTIONS.items(), (forward, [matrix.T for matrix in forward]), strict=True
        ):
            ranked = [ranking.rank(matrix) for matrix in matrices]
            score = partial(score_of, modality=modality, rows=rows, listed=len(listed))
            for rank in RANKS:
                outcomes = [ranking.within_rank(counts, rank) for counts in ranked]
                whole.append(score(f"{task}_r{rank}", f"{title}, R@{rank}", outcomes=outcomes))
            ranks = [ranking.expected_ranks(counts) for counts in ranked]
            names = f"{task}_median_rank", f"{title}, median rank"
            whole.append(score(*names, outcomes=ranks, is_rank=True))
            matched += _matched(evidence, task, title, modality, matrices)
    gallery = f"The gallery holds {len(rows)} clips. {_BLIND}"
    alike = (
        "One length: the gallery is the clips of the same listed duration. One speaker: the right "
        f"clip against another from the same video. Only clips with such a negative count. {_BLIND}"
    )
    tables = [ScoreTable("Retrieval (Table 2)", gallery, whole)]
    return Findings([*tables, ScoreTable("Retrieval in matched galleries", alike, matched)], cases)


def _matched(
    evidence: Evidence, task: str, title: str, modality: str, matrices: list[np.ndarray]
) -> Iterator[Score]:
    """In galleries of the clips that share a length, and of those that share a video."""
    of_one_length = [
        (f"r{k}_matched", f"R@{k}, one length", partial(ranking.within_rank, rank=k))
        for k in _MATCHED_RANKS
    ]
    of_one_video = [("same_speaker", "of 2, one speaker", ranking.pairwise_accuracy)]
    galleries: dict[str, list] = {"frames": of_one_length, "video_id": of_one_video}
    for shared, measures in galleries.items():
        keys = np.array([getattr(row.clip, shared) for row in evidence.rows])
        negatives = keys[:, None] == keys
        asked = negatives.sum(1) > 1
        sizes = Counter(getattr(row.clip, shared) for row in evidence.listed.rows).values()
        listed = sum(size for size in sizes if size > 1)
        rows = [row for row, kept in zip(evidence.rows, asked, strict=True) if kept]
        ranked = [tuple(n[asked] for n in ranking.rank(m, negatives)) for m in matrices]
        for name, label, measure in measures if rows else ():
            outcomes = list(map(measure, ranked))
            yield score_of(f"{task}_{name}", f"{title}, {label}", modality, rows, listed, outcomes)


def _cases(rows: Sequence[ListedRow], cosines: np.ndarray) -> list[Case]:
    ranks = ranking.expected_ranks(ranking.rank(cosines))
    others = np.where(np.eye(len(rows)), -np.inf, cosines)
    return [
        Case(
            row,
            own / 4 - rank,  # the cosine only orders cases of one rank
            f"Its own gestures rank {rank:g} of {len(rows)}. The nearest others go with "
            f"“{rows[nearest].phrase}”.",
        )
        for row, rank, own, nearest in zip(
            rows, ranks, cosines.diagonal(), others.argmax(1), strict=True
        )
    ]


def score_speaker(evidence: Evidence) -> Findings:
    """A row that lacks a negative is left out, never asked with fewer."""
    place, scores, cases = evidence.places, [], []
    for modality in evidence.modalities:
        matrices = _similarities(evidence, evidence.clips, modality)
        for choices in SPEAKER_CHOICES:
            offered = partial(_offered, choices)
            listed = sum(len(offered(row)) == choices for row in evidence.listed.rows)
            asked = [
                index
                for index, row in enumerate(evidence.rows)
                if sum(clip in place for clip in offered(row)) == choices
            ]
            if not asked:
                continue
            rows = [evidence.rows[index] for index in asked]
            columns = np.array([[place[clip] for clip in offered(row)] for row in rows])
            picked = [np.take_along_axis(matrix[asked], columns, 1) for matrix in matrices]
            ranked = [ranking.rank_against(each[:, 0], each[:, 1:]) for each in picked]
            outcomes = [ranking.within_rank(counts, 1) for counts in ranked]
            names = f"speaker_{choices}", f"Speaker of {choices}, listed negatives"
            scores.append(
                score_of(*names, modality, rows, listed, outcomes, measure="listed_negatives")
            )
            if modality == "both":
                cases = list(map(_speaker_case, rows, picked[0]))
        scores += _matched_speaker(evidence, modality, matrices)
    note = (
        "The clip's own gestures against those of its first 1, 3 and 5 negatives. One length: "
        f"against any clip of the same listed duration from another video. {_BLIND}"
    )
    return Findings([ScoreTable("Active speaker (Table 4)", note, scores)], cases)


def _matched_speaker(
    evidence: Evidence, modality: str, matrices: list[np.ndarray]
) -> Iterator[Score]:
    """The listed negatives differ in length, which often gives the answer away."""
    negatives = _equally_long_from_other_videos(evidence.rows, evidence.clips)
    asked = np.flatnonzero(negatives.any(1))
    if len(asked):
        rows, whole = [evidence.rows[index] for index in asked], evidence.listed
        listed = int(_equally_long_from_other_videos(whole.rows, whole.clips).any(1).sum())
        own = [evidence.places[row.clip] for row in rows]
        outcomes = [
            ranking.pairwise_accuracy(
                ranking.rank_against(m[asked, own], m[asked], negatives[asked])
            )
            for m in matrices
        ]
        names = "speaker_2_matched", "Speaker of 2, one length"
        yield score_of(*names, modality, rows, listed, outcomes)


def _equally_long_from_other_videos(
    rows: Sequence[ListedRow], clips: Sequence[ListedClip]
) -> np.ndarray:
    """[rows, clips]"""
    lengths = np.array([row.clip.frames for row in rows])[:, None] == [c.frames for c in clips]
    videos = np.array([row.clip.video_id for row in rows])[:, None] == [c.video_id for c in clips]
    return lengths & ~videos


def _offered(choices: int, row: ListedRow) -> tuple[ListedClip, ...]:
    return (row.clip, *row.negatives)[:choices]


def _speaker_case(row: ListedRow, cosines: np.ndarray) -> Case:
    own, negative = cosines[0], cosines[1:].max()
    remark = f"Cosine {own:.2f}; the best of {len(cosines) - 1} negative(s) has {negative:.2f}."
    return Case(row, own - negative, remark)


def _similarities(
    evidence: Evidence, gallery: Sequence[ListedClip], modality: str
) -> list[np.ndarray]:
    """[rows, gallery]: by the model, on swapped video, by chance, and by duration alone."""
    contents = _clip_vectors(evidence.words(row)[modality] for row in evidence.rows)
    cosines = contents @ _clip_vectors(evidence.embedded[c].frames for c in evidence.clips).T
    place = evidence.places
    partner = np.array([place[evidence.partners[clip]] for clip in evidence.clips])
    true = np.array([[place[row.clip]] for row in evidence.rows])
    shown = np.array([place[clip] for clip in gallery])
    # Left among the negatives, the true video would push the control below chance, and so flatter.
    moved = np.where(partner[shown] == true, partner[partner[true]], partner[shown])
    own, swapped = cosines[:, shown], np.take_along_axis(cosines, moved, 1)
    lengths = [row.clip.frames for row in evidence.rows], [clip.frames for clip in gallery]
    return [own, swapped, np.zeros_like(own), -abs(np.subtract.outer(*lengths))]


def _clip_vectors(clips: Iterable[np.ndarray]) -> np.ndarray:
    means = np.stack([rows.mean(0, dtype=np.float64) for rows in clips])
    # Zeros stay zeros, and so tie.
    return means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
