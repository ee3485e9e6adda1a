"""Each clip of a gallery against all the others, a block at a time, so that no N × N is held."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from jegal.evaluation.embedding import ChunkResult
from jegal.metrics.ranking import (
    RANKS,
    SPEAKER_CHOICES,
    Ranks,
    beats_draws,
    pairwise_accuracy,
    rank_against,
    within_rank,
)
from jegal.progress import progress_bar

_QUERIES_AT_ONCE = 256
# As logits, a clip's cosine counts 1 / 0.07, and its five sync windows about 10 each.
_TIMING_WEIGHT = 3.5

Tasks = dict[str, Sequence[float]]  # for each task: its score, chance, and on swapped video


class Gallery:
    """A sync head's vectors, which are most of a result, wait in a temporary file."""

    def __init__(self, matched: bool) -> None:
        self._matched = matched
        self._results: list[ChunkResult] = []
        self._timings = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `__exit__`)
        self._timed: list[tuple[int, int]] = []  # where each result's gestures and sound start

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._timings.close()

    def add(self, result: ChunkResult) -> None:
        if result.timing is not None:
            starts = []
            for vectors in result.timing.swapaxes(0, 1):
                starts.append(self._timings.tell())
                np.save(self._timings, vectors)
            self._timed.append((starts[0], starts[1]))
        self._results.append(replace(result, timing=None))

    def scores(self) -> dict[str, Tasks]:
        """By modality."""
        if not (results := self._results):
            return {}
        gestures = np.concatenate([result.gestures for result in results])
        speakers = np.unique([s for r in results for s in r.speakers], return_inverse=True)[1]
        rankings = {
            modality: _Ranking([result.contents[modality] for result in results], gestures)
            for modality in results[0].contents
        }
        with progress_bar("Ranking", len(gestures)) as bar:
            for chunks, rows in self._blocks():
                timing = self._agreement(chunks) if len(self._timed) == len(results) else None
                for modality, ranking in rankings.items():
                    scores = ranking.add_retrieval(chunks, rows)
                    if self._matched:
                        heard = scores if timing is None or modality == "text" else scores + timing
                        ranking.add_speaker(heard, rows, speakers[rows, None] != speakers)
                bar.update(len(rows))
        return {modality: self._tasks(modality, each) for modality, each in rankings.items()}

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some of the results, and the numbers of their clips."""
        starts = np.cumsum([0, *(len(result.gestures) for result in self._results)])
        step = max(1, _QUERIES_AT_ONCE // int(starts[1]))
        for first in range(0, len(self._results), step):
            stop = min(first + step, len(self._results))
            yield slice(first, stop), np.arange(starts[first], starts[stop])

    def _agreement(self, chunks: slice) -> np.ndarray:
        """[n, N]: what timing adds to the scores of these results' sound with every video."""
        audio = np.concatenate([self._read(start) for _, start in self._timed[chunks]])
        flat, frames = audio.reshape(len(audio), -1), audio.shape[1]
        motion = (self._read(start).reshape(-1, flat.shape[1]) for start, _ in self._timed)
        return _TIMING_WEIGHT * np.concatenate([flat @ each.T for each in motion], axis=1) / frames

    def _read(self, start: int) -> np.ndarray:
        self._timings.seek(start)
        return np.load(self._timings)

    def _tasks(self, modality: str, ranking: "_Ranking") -> Tasks:
        tasks: Tasks = {}
        for name in ("retrieval", "gesture_retrieval"):
            for k in RANKS:
                own, swapped = (within_rank(counts, k).mean() for counts in ranking.ranks(name))
                title = f"{name}_r{k}{'_matched' if self._matched else ''}"
                tasks[title] = own, min(1, k / ranking.size), swapped
        if not self._matched:
            own, swapped = (pairwise_accuracy(each).mean() for each in ranking.ranks("retrieval"))
            return tasks | {"retrieval_of_2": (own, 0.5, swapped)}
        if len(outcomes := np.concatenate([r.spotting[modality] for r in self._results])):
            tasks["spotting"] = outcomes.mean(0).tolist()
        pairs = list(zip(ranking.ranks("other_speakers"), ranking.ranks("anyone"), strict=True))
        for choices in (n for n in SPEAKER_CHOICES if n <= ranking.size):
            # The negatives are other people, wherever there are enough clips of other people.
            own, swapped = (
                beats_draws(tuple(np.where(sum(others) < choices - 1, anyone, others)), choices)
                for others, anyone in pairs
            )
            tasks[f"speaker_{choices}"] = own.mean(), 1 / choices, swapped.mean()
        return tasks


class _Ranking:
    """One modality's counts of better, tied and worse negatives, on own and on swapped video."""

    def __init__(self, contents: list[np.ndarray], gestures: np.ndarray) -> None:
        self.size, self._contents, self._gestures = len(gestures), contents, gestures
        self._counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 3, self.size), int))
        # Each video's own speech has to be known before the block that holds it.
        blocks = np.split(np.arange(self.size), np.cumsum(list(map(len, contents)))[:-1])
        self._right = [
            np.concatenate(
                [
                    (c @ gestures[rows - back].T).diagonal()
                    for c, rows in zip(contents, blocks, strict=True)
                ]
            )
            for back in (0, 1)
        ]

    def ranks(self, task: str) -> list[Ranks]:
        return [tuple(counts) for counts in self._counts[task]]

    def add_retrieval(self, chunks: slice, rows: np.ndarray) -> np.ndarray:
        """Returns the scores [n, N] of these clips' speech with every video."""
        own = np.concatenate(self._contents[chunks]) @ self._gestures.T
        negatives = rows[:, None] != np.arange(self.size)
        for control, scores in enumerate((own, _swapped(own, rows))):
            self._add("retrieval", control, scores, rows, negatives)
            by_video = rank_against(self._right[control], scores.T, negatives.T)
            self._counts["gesture_retrieval"][control] += by_video
        return own

    def add_speaker(self, own: np.ndarray, rows: np.ndarray, other_speakers: np.ndarray) -> None:
        anyone = rows[:, None] != np.arange(self.size)
        for control, scores in enumerate((own, _swapped(own, rows))):
            self._add("other_speakers", control, scores, rows, other_speakers)
            self._add("anyone", control, scores, rows, anyone)

    def _add(
        self, task: str, control: int, scores: np.ndarray, rows: np.ndarray, negatives: np.ndarray
    ) -> None:
        right = scores[np.arange(len(rows)), rows]
        self._counts[task][control][:, rows] = rank_against(right, scores, negatives)


def _swapped(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The scores [n, N] of the clips `rows`, if each were given its random neighbour's video."""
    swapped, own, size = np.roll(scores, 1, axis=1), np.arange(len(rows)), scores.shape[1]
    # Left among the negatives, the true video would push the control below chance.
    swapped[own, (rows + 1) % size] = swapped[own, rows - 1 if size > 2 else rows]
    return swapped
